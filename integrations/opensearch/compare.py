"""Measures how much of an index's gain from expansion arrives in OpenSearch.

Run it through with-server.sh. It fails if less than 80% does.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine import EngineIndex

LEAST_SHARE = 0.8
HITS = 10


@dataclass(frozen=True)
class Comparison:
    kpindex: Path
    url: str
    index: Path
    topics: Path
    qrels: Path
    metric: str
    format: str = "opensearch"

    def run(self, *arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([self.kpindex, *arguments, "--json"]))

    def judged_queries(self) -> dict[str, str]:
        lines = self.qrels.read_text().splitlines()
        judged = {line.split()[0] for line in lines if line.strip()}
        topics = map(json.loads, self.topics.read_text().splitlines())
        return {row["_id"]: row["text"] for row in topics if row["_id"] in judged}

    def score(self, run: Path) -> float:
        report = self.run("eval", "--qrels", self.qrels, "--metric", self.metric, run)
        return 100 * float(report["runs"][0]["metrics"][self.metric])

    def measure(self, expanded: bool) -> dict[str, float]:
        """The metric in kpindex and in the engine, and what the engine spends."""
        source = ["--index", str(self.index), *([] if expanded else ["--no-expansion"])]
        engine = EngineIndex(self.url, f"comparison-{time.time_ns()}")
        with tempfile.TemporaryDirectory() as folder:
            names = "export", "kpindex.run", "engine.run"
            export, ours, theirs = (Path(folder, name) for name in names)
            self.run("search", *source, "--topics", self.topics, "--output", ours)
            written = self.run(
                "export", *source, "--output", export, "--format", self.format
            )
            if engine.load(export) != written["documents"]:
                raise RuntimeError("the engine lacks some documents")
            queries = self.judged_queries()
            lines = (run_lines(engine, *topic) for topic in queries.items())
            theirs.write_text("".join(lines))
            # The pass above has warmed the engine up.
            cpu_ms = cpu_ms_a_query(engine, list(queries.values()))
            engine.request("POST", f"/{engine.name}/_flush")
            stats = engine.request("GET", f"/{engine.name}/_stats/store")
            engine.request("DELETE", f"/{engine.name}")
            return {
                "kpindex": self.score(ours),
                "engine": self.score(theirs),
                "cpu_ms": cpu_ms,
                "bulk_mb": sum(file.stat().st_size for file in export.iterdir()) / 1e6,
                "index_mb": stats["_all"]["primaries"]["store"]["size_in_bytes"] / 1e6,
            }

    def share_of_gain(self) -> float:
        plain, expanded = self.measure(False), self.measure(True)
        print(f"{self.metric:12} {'plain':>9} {'expanded':>9}")
        for name in plain:
            print(f"{name:12} {plain[name]:9.2f} {expanded[name]:9.2f}")
        gain = expanded["kpindex"] - plain["kpindex"]
        if gain <= 0:
            raise RuntimeError("expansion gains nothing on these topics")
        return (expanded["engine"] - plain["engine"]) / gain


def run_lines(engine: EngineIndex, topic: str, query: str) -> str:
    """Equal scores are ordered by id, as in kpindex's runs."""
    hits = sorted((-hit["_score"], hit["_id"]) for hit in engine.search(query, HITS))
    ranked = enumerate((key for _, key in hits), 1)
    return "".join(f"{topic} Q0 {key} {rank} {-rank} engine\n" for rank, key in ranked)


def cpu_ms_a_query(engine: EngineIndex, queries: list[str]) -> float:
    """The server's processor time, which depends less than latency on what else runs."""

    def spent_when_idle() -> float:
        while True:
            # The figures are cached for a second.
            time.sleep(1.1)
            reply = engine.request("GET", "/_nodes/stats/process,indices/merge")
            (node,) = reply["nodes"].values()
            if node["indices"]["merges"]["current"] == 0:
                return float(node["process"]["cpu"]["total_in_millis"])

    before = spent_when_idle()
    for query in queries:
        engine.search(query, HITS)
    return (spent_when_idle() - before) / len(queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kpindex",
        type=lambda path: Path(path).resolve(),
        default="target/release/kpindex",
    )
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument(
        "--topics", type=Path, required=True, help="BEIR's queries.jsonl"
    )
    parser.add_argument("--qrels", type=Path, required=True)
    parser.add_argument("--metric", default="ndcg_cut.10", help=f"at a depth of {HITS}")
    parser.add_argument(
        "--format", default="opensearch", help="as for `kpindex export`"
    )
    comparison = Comparison(
        url=os.environ["OPENSEARCH_URL"], **vars(parser.parse_args())
    )
    share = comparison.share_of_gain()
    print(f"{share:.0%} of the gain arrives")
    sys.exit(share < LEAST_SHARE)


if __name__ == "__main__":
    main()
