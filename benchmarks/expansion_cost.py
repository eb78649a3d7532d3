"""Compares the size and the query time of an index with and without expansion."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

ROUNDS = 5
WARM_PASSES = 10


def processor_seconds(command: list[str | Path]) -> float:
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plain", type=Path, help="an index built with --generator none")
    parser.add_argument(
        "expanded", type=Path, help="an expanded index of the same corpus"
    )
    parser.add_argument("topics", type=Path, help="queries in BEIR's JSONL")
    parser.add_argument("--kpindex", default="target/release/kpindex")
    options = parser.parse_args()
    indexes = [options.plain, options.expanded]
    queries = [
        json.loads(line)["text"] for line in options.topics.read_text().splitlines()
    ]

    def best(*arguments: str | Path) -> list[float]:
        search = [options.kpindex, "search", "--threads", "1", *arguments, "--index"]
        rounds = [
            [processor_seconds([*search, index]) for index in indexes]
            for _ in range(ROUNDS)
        ]
        return [1000 * min(times) for times in zip(*rounds, strict=True)]

    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as repeated:
        for number, text in enumerate(queries * (1 + WARM_PASSES)):
            print(
                json.dumps({"_id": str(number), "text": text}),
                file=repeated,
                flush=True,
            )
        first = best("--topics", options.topics, "--hits", "10")
        all_passes = best("--topics", repeated.name, "--hits", "10")
    warm = [
        (total - one) / WARM_PASSES
        for total, one in zip(all_passes, first, strict=True)
    ]
    rows = {
        "Size, MB": [
            sum(file.stat().st_size for file in path.iterdir()) / 1e6
            for path in indexes
        ],
        "One query from a cold process, ms": best(queries[0]),
        "A run of all topics, 1,000 hits each, ms": best("--topics", options.topics),
        "The same, 10 hits each, ms": first,
        "The same again in that process, ms": warm,
    }
    print("| | Plain | Expanded | Ratio |\n|---|--:|--:|--:|")
    for name, (plain, expanded) in rows.items():
        print(f"| {name} | {plain:.1f} | {expanded:.1f} | {expanded / plain:.2f} |")


if __name__ == "__main__":
    main()
