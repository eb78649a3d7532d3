"""Runs each system's timer on the same workloads, checks their hits, and prints Markdown."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from workload import write_workload

QUERY_SETS = ("long", "short")
HITS = (10, 1000)
CHECKED_QUERIES = 50
PEERS = {"anserini": "Anserini", "bm25s": "bm25s", "pisa": "PISA"}
# bm25s and PISA split and stem words a little differently, so their hits only overlap ours.
LEAST_OVERLAP = 0.7
HERE = Path(__file__).parent

# By system, what its timer wrote.
Results = dict[str, Any]


def timer_commands(kpindex_timer: Path) -> dict[str, list[str]]:
    pyserini = importlib.util.find_spec("pyserini")
    if pyserini is None or pyserini.origin is None:
        sys.exit("pyserini is not installed; start the benchmark with run.sh")
    jar = next(
        Path(pyserini.origin).parent.glob("resources/jars/anserini-*-fatjar.jar")
    )
    # The collector that is meant for throughput, since pauses do not matter here.
    java = ["java", "-Xmx8g", "-XX:+UseParallelGC", "-cp", str(jar)]
    python = [sys.executable, str(HERE / "python_timer.py")]
    return {
        "kpindex": [str(kpindex_timer)],
        "anserini": [*java, str(HERE / "AnseriniTimer.java")],
        "bm25s": [*python, "bm25s"],
        "pisa": [*python, "pisa"],
    }


def run_timer(system: str, command: list[str], folder: Path) -> Any:
    start = time.perf_counter()
    finished = subprocess.run(
        command, check=False, capture_output=True, text=True, errors="replace"
    )
    if finished.returncode:
        sys.exit(
            f"{system} failed:\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}"
        )
    print(f"{system} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return json.loads((folder / f"{system}.json").read_text(encoding="utf-8"))


def overlap(ours: list[list[str]], theirs: list[list[str]]) -> float:
    shared = sum(
        len(set(one) & set(other)) for one, other in zip(ours, theirs, strict=True)
    )
    return shared / sum(map(len, ours))


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    for row in (headings, ["---"] + ["--:"] * (len(headings) - 1), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def print_indexing(results: Results) -> None:
    ours, anserini = results["kpindex"]["index_seconds"], results["anserini"]
    times = {
        "kpindex": ours,
        "Anserini, with text and term vectors": anserini["index_seconds"],
        "Anserini, postings only (no text, no RM3)": anserini["bare_seconds"],
    }
    rows = [
        [name, f"{seconds:.2f}", f"{seconds / ours:.1f}x"]
        for name, seconds in times.items()
    ]
    print_table(["Indexing", "Seconds", "Against kpindex"], rows)


def print_searches(results: Results) -> bool:
    """Prints the rates and the agreement, and returns whether all systems found the same."""
    rates, agreement, agreed = [], [], True
    for task, ours in sorted(results["kpindex"]["searches"].items()):
        ranker, queries, hits = task.split()
        label = f"{ranker.upper()}, {queries} queries, {int(hits):,} hits"
        peers = [results[peer]["searches"].get(task) for peer in PEERS]
        lead = ours["rate"] / max(peer["rate"] for peer in peers if peer)
        figures = [f"{ours['rate']:,.0f}", f"{ours['first_pass']:,.0f}"]
        figures += [f"{peer['rate']:,.0f}" if peer else "" for peer in peers]
        rates.append([label, *figures, f"{lead:.1f}x"])
        anserini, *others = peers
        same = sum(
            one == other
            for one, other in zip(ours["ids"], anserini["ids"], strict=True)
        )
        shares = [overlap(ours["ids"], peer["ids"]) for peer in others if peer]
        agreed &= same == len(ours["ids"]) and all(
            share >= LEAST_OVERLAP for share in shares
        )
        cells = (
            [f"{share:.0%}" for share in shares] + [peers[-1]["variant"]]
            if shares
            else [""] * 3
        )
        agreement.append([label, f"{same} of {len(ours['ids'])}", *cells])
    print_table(
        ["Queries a second", "kpindex", "(first pass)", *PEERS.values(), "Lead"], rates
    )
    checks = ["Rankings equal to Anserini's", "Hits shared with bm25s", "With PISA"]
    print_table(["Check", *checks, "PISA's fastest algorithm"], agreement)
    return agreed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "collection", type=Path, help="a BEIR folder of 1,000 documents or more"
    )
    parser.add_argument(
        "--timer", type=Path, required=True, help="the search-timer example"
    )
    parser.add_argument(
        "--scales", type=int, nargs="+", default=[1, 10], help="corpus sizes"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="least time for one figure"
    )
    options = parser.parse_args()
    commands = timer_commands(options.timer)
    agreed = True
    for scale in options.scales:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            documents = write_workload(
                folder, options.collection, scale, options.threads
            )
            arguments = [name, str(options.threads), str(options.seconds)]
            results = {}
            for system, command in commands.items():
                # Or the system would pay for writing out its predecessor's files.
                os.sync()
                results[system] = run_timer(system, command + arguments, folder)
        print(f"### {documents:,} documents, {options.threads} threads\n")
        print_indexing(results)
        agreed &= print_searches(results)
    if not agreed:
        sys.exit("the systems' hits disagree, so their times cannot be compared")


if __name__ == "__main__":
    main()
