"""Holds `kpindex eval` to trec_eval, topic by topic, on seeded random runs and on given ones."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytrec_eval

METRICS = [
    *("recall.10", "recall.1000", "P.5", "P.10", "map", "map_cut.10"),
    *("ndcg", "ndcg_cut.10", "recip_rank"),
]
RANDOM_RUNS = 100
TOLERANCE = 1e-9


def write_random_case(qrels: Path, run: Path, seed: int) -> None:
    """Many ties, some only in single precision; negative grades; topics on one side only."""
    chance = random.Random(seed)
    documents = [f"d{number}" for number in range(60)]
    judgements, results = [], []
    for topic in range(30):
        judged = chance.sample(documents, chance.randint(1, 25)) if topic != 0 else []
        judgements += [
            f"{topic} 0 {name} {chance.choice([-1, 0, 0, 1, 1, 2, 3])}"
            for name in judged
        ]
        for name in chance.sample(documents, chance.randint(0, 60)):
            score = chance.randint(-2, 6) * 8 + chance.choice([0, 0, 1e-7, 1e-6, 0.5])
            results.append(f"{topic} Q0 {name} 0 {score} random")
    chance.shuffle(results)
    qrels.write_text("\n".join(judgements) + "\n", encoding="utf-8")
    run.write_text("\n".join(results) + "\n", encoding="utf-8")


def differences(kpindex: Path, qrels: Path, run: Path) -> list[float]:
    command = [
        kpindex,
        "eval",
        "--qrels",
        qrels,
        run,
        "--json",
        "--per-topic",
        "--metric",
    ]
    printed = subprocess.run(
        [*map(str, command), ",".join(METRICS)], capture_output=True, check=True
    )
    ours = json.loads(printed.stdout)["runs"][0]["per_topic"]
    grades: dict[str, dict[str, int]] = {}
    for topic, *_, name, grade in map(
        str.split, qrels.read_text(encoding="utf-8").splitlines()
    ):
        if topic != "query-id":
            grades.setdefault(topic, {})[name] = int(grade)
    with run.open(encoding="utf-8") as lines:
        scores = pytrec_eval.parse_run(lines)
    # trec_eval cannot score a topic whose grades are all negative; it counts as 0.
    scorable = {
        topic: judged for topic, judged in grades.items() if max(judged.values()) >= 0
    }
    theirs = pytrec_eval.RelevanceEvaluator(scorable, METRICS).evaluate(scores)
    return [
        abs(
            ours[topic][metric]
            - (theirs[topic][metric.replace(".", "_")] if topic in theirs else 0)
        )
        for topic in grades
        for metric in METRICS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kpindex", type=Path, help="the binary")
    parser.add_argument(
        "--pair", nargs=2, type=Path, action="append", metavar=("QRELS", "RUN")
    )
    options = parser.parse_args()
    found = []
    for qrels, run in options.pair or []:
        found += differences(options.kpindex, qrels, run)
    with tempfile.TemporaryDirectory() as folder:
        qrels, run = Path(folder, "qrels"), Path(folder, "run")
        for seed in range(RANDOM_RUNS):
            write_random_case(qrels, run, seed)
            found += differences(options.kpindex, qrels, run)
    print(
        f"{len(found):,} per-topic values; the largest difference is {max(found):.1e}"
    )
    sys.exit(max(found) > TOLERANCE)


if __name__ == "__main__":
    main()
