"""Times kpindex and its neural peers on the same documents and cores, and checks their output.

kpindex is timed from the start of its process to the end; a peer's start-up is not counted.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from embedding import embedding_rate

Record = dict[str, Any]
COLD_RUNS = 11
KEYBERT_DOCUMENTS = 100
PAPER_DOCUMENTS = 48


def read(path: Path) -> list[Record]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def spread(records: list[Record], count: int) -> list[Record]:
    return records[:: max(1, len(records) // count)][:count]


def texts(records: list[Record]) -> list[str]:
    return [f"{record['title']} {record['text']}" for record in records]


def timed(*command: str | Path) -> tuple[float, Any]:
    """Seconds, and the JSON that the command prints."""
    started = time.perf_counter()
    done = subprocess.run([*command, "--json"], check=True, capture_output=True)
    return time.perf_counter() - started, json.loads(done.stdout)


def corpus_rate(command: list[str | Path], documents: int, phrases: str) -> float:
    seconds, summary = timed(*command)
    if summary["documents"] != documents or summary[phrases] == 0:
        raise SystemExit(f"kpindex did not expand {documents} documents: {summary}")
    return documents / seconds


def cold_milliseconds(*command: str | Path) -> float:
    runs = [timed(*command) for _ in range(COLD_RUNS)]
    if not all(
        found["present"] if isinstance(found, dict) else found for _, found in runs
    ):
        raise SystemExit(f"{command[1]} found nothing")
    return 1000 * statistics.median(seconds for seconds, _ in runs)


def show(job: str, peer: str, theirs: float, ours: float) -> None:
    rates = f"{theirs:.2f} | {ours:.2f} | {ours / theirs:.2f}x"
    print(f"| {job} | {peer} | {rates} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSONL with title and text")
    parser.add_argument("--labelled", type=Path, help="JSONL with keyphrases too")
    parser.add_argument("--documents", type=int, default=4000, help="spread evenly")
    parser.add_argument("--index", type=Path, help="to search; by default, their own")
    parser.add_argument("--only-build", action="store_true")
    parser.add_argument("--kpindex", default="target/release/kpindex")
    options, model_options = parser.parse_known_args()
    kpindex = os.path.abspath(options.kpindex)
    records = spread(read(options.corpus), options.documents)
    cores = len(os.sched_getaffinity(0))
    print(f"| {len(records):,} documents, {cores} cores | Peer | Its rate | Ours | |")
    print("|---|---|--:|--:|--:|")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpus, index = folder / "corpus.jsonl", folder / "index"
        corpus.write_text("\n".join(map(json.dumps, records)))
        # The first run of a new installation downloads.
        timed(kpindex, "expand", "--text", "Warming up", *model_options)
        theirs = embedding_rate(texts(records), cores)
        build = [kpindex, "build", corpus, "--index", index, *model_options]
        ours = corpus_rate(build, len(records), "phrases")
        show("`build`, documents a second", "int8 embedding alone", theirs, ours)
        if options.only_build:
            return

        typical = sorted(records, key=lambda row: len(row["text"]))[len(records) // 2]
        title, text = typical["title"], typical["text"]
        cold = {
            "`expand --text`": cold_milliseconds(
                kpindex, "expand", "--title", title, "--text", text, *model_options
            ),
            "`search`": cold_milliseconds(
                kpindex, "search", "--index", options.index or index, title
            ),
        }
        expand = [kpindex, "expand", corpus, "--output", folder / "expanded.jsonl"]
        ours = corpus_rate([*expand, *model_options], len(records), "present")

        # Imported late: the embedding peer's processes load this module too.
        import phrase_peers
        import torch
        import training_step

        torch.set_num_threads(cores)
        job = "`expand`, documents a second"
        theirs = phrase_peers.keybert_rate(texts(spread(records, KEYBERT_DOCUMENTS)))
        show(job, "KeyBERT", theirs, ours)
        theirs = phrase_peers.paper_rate(texts(spread(records, PAPER_DOCUMENTS)))
        show(job, "The paper's method", theirs, ours)
        if options.labelled:
            ours = training_step.kpindex_rate(kpindex, read(options.labelled), folder)
            theirs = training_step.pytorch_rate()
            show("`train`, steps a second", "PyTorch", theirs, ours)
    for command, milliseconds in cold.items():
        print(f"| {command} from a cold process, ms | | | {milliseconds:.0f} | |")


if __name__ == "__main__":
    main()
