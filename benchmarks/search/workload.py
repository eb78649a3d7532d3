"""Writes the documents and queries that every system is given.

A workload is a folder: `corpus/` and the smaller `warm-up/` hold a JSONL shard for each
thread, in Anserini's fields, and `long.txt` and `short.txt` hold a query a line.
"""

import gzip
import json
import random
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

WARM_UP_DOCUMENTS = 20_000
LONG_QUERIES = 250
SHORT_QUERIES = 1_000
# Words of four letters or more, which leaves out most stop words.
CONTENT_WORD = re.compile(r"[a-z]{4,}")


def read_jsonl(path: Path) -> list[dict[str, str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def enlarged(documents: list[dict[str, str]], scale: int) -> Iterator[tuple[str, str]]:
    """The documents, then mixtures of two of them: plain copies would tie in every ranking."""
    chance = random.Random(0)
    for copy in range(scale):
        for document in documents:
            name, text = document["_id"], document["text"]
            if copy:
                other = chance.choice(documents)["text"]
                name = f"{name}~{copy}"
                text = text[: text.find(" ", len(text) // 2) + 1]
                text += other[other.find(" ", len(other) // 2) + 1 :]
            yield name, f"{document['title']}\n{text}"


def write_shards(
    folder: Path, documents: Iterable[tuple[str, str]], shards: int
) -> None:
    """Anserini gives each file to one thread, so it needs as many files as threads."""
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        paths = [folder / f"{shard}.jsonl" for shard in range(shards)]
        files = [
            stack.enter_context(path.open("w", encoding="utf-8")) for path in paths
        ]
        for number, (name, contents) in enumerate(documents):
            record = json.dumps({"id": name, "contents": contents}, ensure_ascii=False)
            files[number % shards].write(record + "\n")


def short_queries(documents: list[dict[str, str]]) -> list[str]:
    """Two to four consecutive words from titles."""
    chance = random.Random(0)
    titles = [CONTENT_WORD.findall(document["title"].lower()) for document in documents]
    queries = []
    for words in chance.choices(
        [words for words in titles if len(words) >= 4], k=SHORT_QUERIES
    ):
        length = chance.randint(2, 4)
        start = chance.randint(0, len(words) - length)
        queries.append(" ".join(words[start : start + length]))
    return queries


def write_workload(folder: Path, collection: Path, scale: int, threads: int) -> int:
    """Writes the workload for a BEIR collection and returns its number of documents."""
    documents = read_jsonl(next(collection.glob("corpus.jsonl*")))
    write_shards(folder / "corpus", enlarged(documents, scale), threads)
    write_shards(
        folder / "warm-up", islice(enlarged(documents, 1), WARM_UP_DOCUMENTS), threads
    )
    topics = [
        " ".join(topic["text"].split())
        for topic in read_jsonl(collection / "queries.jsonl")
    ]
    # Shuffled, so that a system too slow for all of them still meets a fair sample.
    random.Random(0).shuffle(topics)
    sets = {"long": topics[:LONG_QUERIES], "short": short_queries(documents)}
    for name, queries in sets.items():
        (folder / f"{name}.txt").write_text("\n".join(queries) + "\n", encoding="utf-8")
    return len(documents) * scale
