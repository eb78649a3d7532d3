"""Times bm25s or PISA on a workload: python_timer.py SYSTEM FOLDER THREADS SECONDS."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from compare import CHECKED_QUERIES, HITS, QUERY_SETS

TRIAL_QUERIES = 20

# Searches a batch of queries, and returns a function that gives each one's ids when called.
Search = Callable[[list[str]], Callable[[], list[list[str]]]]
# For a number of hits, the ways in which a system can search.
Variants = Callable[[int], dict[str, Search]]


def documents(folder: Path) -> Iterator[dict[str, str]]:
    for shard in sorted((folder / "corpus").iterdir()):
        with shard.open(encoding="utf-8") as lines:
            yield from map(json.loads, lines)


def index_bm25s(folder: Path, threads: int) -> Variants:
    import bm25s
    import Stemmer

    stemmer = Stemmer.Stemmer("porter")

    def tokenize(texts: list[str], return_ids: bool) -> Any:
        return bm25s.tokenize(
            texts, stemmer=stemmer, return_ids=return_ids, show_progress=False
        )

    corpus = list(documents(folder))
    ids = [document["id"] for document in corpus]
    index = bm25s.BM25(k1=0.9, b=0.4, method="lucene", backend="numba")
    index.index(
        tokenize([document["contents"] for document in corpus], True),
        show_progress=False,
    )

    def variants(hits: int) -> dict[str, Search]:
        def search(queries: list[str]) -> Callable[[], list[list[str]]]:
            tokens = tokenize(queries, False)
            found = index.retrieve(
                tokens, k=hits, n_threads=threads, show_progress=False
            )
            return lambda: [[ids[number] for number in row] for row in found.documents]

        return {"numba": search}

    return variants


def index_pisa(folder: Path, threads: int) -> Variants:
    import pandas
    from pyterrier_pisa import PisaIndex

    index = PisaIndex(
        str(folder / "pisa"), text_field="text", stops="lucene", threads=threads
    )
    index.index(
        {"docno": record["id"], "text": record["contents"]}
        for record in documents(folder)
    )

    def searcher(hits: int, algorithm: str) -> Search:
        # Weighted, so that a repeated query term counts as it does in the other systems.
        ranker = index.bm25(
            num_results=hits, query_algorithm=algorithm, query_weighted=True
        )

        def search(queries: list[str]) -> Callable[[], list[list[str]]]:
            numbers = range(len(queries))
            found = ranker.transform(
                pandas.DataFrame({"qid": numbers, "query": queries})
            )
            return lambda: [
                list(found.docno.values[found.qid.values == n]) for n in numbers
            ]

        return search

    algorithms = ("maxscore", "block_max_maxscore", "block_max_wand")
    return lambda hits: {
        algorithm: searcher(hits, algorithm) for algorithm in algorithms
    }


def rate(search: Search, queries: list[str], seconds: float) -> float:
    """Queries a second, over at least one pass."""
    start, done = time.perf_counter(), 0
    while not done or time.perf_counter() - start < seconds:
        search(queries)
        done += len(queries)
    return done / (time.perf_counter() - start)


def time_fastest(
    variants: dict[str, Search], queries: list[str], seconds: float
) -> dict[str, Any]:
    trial = queries[:TRIAL_QUERIES]
    for search in variants.values():
        search(trial)
    fastest = max(variants, key=lambda name: rate(variants[name], trial, seconds / 10))
    search = variants[fastest]
    # This pass is also the warm-up.
    ids = search(queries)()[:CHECKED_QUERIES]
    return {"rate": rate(search, queries, seconds), "variant": fastest, "ids": ids}


def main() -> None:
    system, folder = sys.argv[1], Path(sys.argv[2])
    threads, seconds = int(sys.argv[3]), float(sys.argv[4])
    variants = {"bm25s": index_bm25s, "pisa": index_pisa}[system](folder, threads)
    searches = {}
    for hits in HITS:
        ways = variants(hits)
        for name in QUERY_SETS:
            queries = (folder / f"{name}.txt").read_text(encoding="utf-8").splitlines()
            searches[f"bm25 {name} {hits}"] = time_fastest(ways, queries, seconds)
    (folder / f"{system}.json").write_text(
        json.dumps({"searches": searches}), encoding="utf-8"
    )


if __name__ == "__main__":
    main()
