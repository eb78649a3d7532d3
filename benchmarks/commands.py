"""Times each command on documents of several shapes and numbers, on one core and on all. Linux only.

`--expanded` adds the commands that run no model, on a whole corpus and all cores.
"""

import argparse
import gzip
import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Command = list[str | Path]
LONG_WORDS = 20_000


def timed(command: Command, cores: list[int]) -> tuple[float, int]:
    """Seconds, and the peak of memory in MB."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
    started = time.perf_counter()
    process = subprocess.Popen(
        pinned, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss // 1024


def long_documents(records: list[Record]) -> Iterator[Record]:
    words = (word for row in itertools.cycle(records) for word in row["text"].split())
    for row in records:
        yield row | {"text": " ".join(itertools.islice(words, LONG_WORDS))}


def model_jobs(corpus: Path, folder: Path) -> Iterator[tuple[str, Command]]:
    with gzip.open(corpus, "rt") as lines:
        records = [json.loads(line) for line in itertools.islice(lines, 0, None, 24)]
    shapes = {
        "10 abstracts": records[:10],
        "2,000 abstracts": records[:2000],
        "4,000 titles": [row | {"text": ""} for row in records[:4000]],
        "100 long documents": itertools.islice(long_documents(records), 100),
    }
    file, index = folder / "corpus.jsonl", folder / "index"
    for name, documents in shapes.items():
        file.write_text("\n".join(map(json.dumps, documents)))
        yield f"`build`, {name}", ["build", file, "--index", index]
        yield "`search` in that", ["search", "--index", index, "query processing"]
    file.write_text("\n".join(map(json.dumps, records[:500])))
    expand: Command = ["expand", file, "--generator", "one2seq"]
    yield "`expand --generator one2seq`, 500 abstracts", expand


def corpus_jobs(
    collection: Path, expanded: Path, folder: Path
) -> Iterator[tuple[str, Command]]:
    index: Command = ["--index", folder / "whole"]
    topics: Command = ["--topics", collection / "queries.jsonl"]
    qrels: Command = ["--qrels", collection / "qrels/dev.tsv"]
    run, corpus = folder / "run", collection / "corpus.jsonl.gz"
    yield "`build --generator none`", ["build", corpus, *index, "--generator", "none"]
    yield "`build` from expansions", ["build", expanded, *index]
    yield "`search --topics`", ["search", *index, *topics, "--output", run]
    yield "`eval`", ["eval", *qrels, run]
    yield "`info`", ["info", *index]
    yield "`export`", ["export", *index, "--output", folder / "export"]
    yield "`score`", ["score", "--gold", corpus, expanded]
    yield "`tune`", ["tune", *index, *topics, *qrels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path, help="a folder in BEIR's layout")
    parser.add_argument("--expanded", type=Path, help="its corpus, expanded")
    parser.add_argument("--kpindex", default="target/release/kpindex")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    print(f"| | One core, s | {len(cores)} cores, s | Ratio | Peak MB |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpus = options.collection / "corpus.jsonl.gz"
        for name, arguments in model_jobs(corpus, folder):
            one, _ = timed([options.kpindex, *arguments], cores[:1])
            every, peak = timed([options.kpindex, *arguments], cores)
            figures = f"{one:.2f} | {every:.2f} | {one / every:.2f} | {peak}"
            print(f"| {name} | {figures} |", flush=True)
        if not options.expanded:
            return
        for name, arguments in corpus_jobs(
            options.collection, options.expanded, folder
        ):
            every, peak = timed([options.kpindex, *arguments], cores)
            print(f"| {name} | | {every:.2f} | | {peak} |", flush=True)


if __name__ == "__main__":
    main()
