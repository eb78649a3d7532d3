"""Measures time and memory of `kpindex build` on ready expansions of growing number.

Each document is made of halves of two real ones, with the sum of their vectors and a word of its
own, so that the corpus has neither copies nor a fixed vocabulary. Linux only.
"""

import argparse
import base64
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

Record = dict[str, Any]


def write_corpus(originals: list[Record], size: int, path: Path) -> None:
    decoded = [base64.b64decode(record["kpindex_vector"]) for record in originals]
    vectors = np.array([np.frombuffer(vector, np.int8) for vector in decoded], np.int16)
    draw = random.Random(1)
    with path.open("w") as file:
        for number in range(size):
            one, other = draw.randrange(len(originals)), draw.randrange(len(originals))
            start, end = originals[one]["text"], originals[other]["text"]
            vector = ((vectors[one] + vectors[other]) // 2).astype(np.int8)
            record = originals[one] | {
                "id": f"{draw.getrandbits(64):x}",
                "text": f"{start[: len(start) // 2]} w{number} {end[len(end) // 2 :]}",
                "kpindex_vector": base64.b64encode(vector.tobytes()).decode(),
            }
            file.write(json.dumps(record) + "\n")


def anonymous_kilobytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))


def build(kpindex: str, corpus: Path, index: Path) -> tuple[float, float, int]:
    """Seconds, seconds of processor time, and the peak of memory that no file backs, in kB."""
    started, peak = time.monotonic(), 0
    process = subprocess.Popen([kpindex, "build", corpus, "--index", index])
    while True:
        peak = max(peak, anonymous_kilobytes(process.pid))
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid:
            break
        time.sleep(0.05)
    if status:
        raise SystemExit("the build failed")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expanded", type=Path, help="an output of `kpindex expand`")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--kpindex", default="target/release/kpindex")
    options = parser.parse_args()
    with options.expanded.open() as file:
        originals = [
            record for record in map(json.loads, file) if "kpindex_vector" in record
        ]
    print(
        "| Documents | ms a document | Processor ms a document | Peak anonymous memory |"
    )
    print("|--:|--:|--:|--:|")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            corpus, index = Path(folder, "corpus.jsonl"), Path(folder, "index")
            write_corpus(originals, size, corpus)
            seconds, processor, peak = build(options.kpindex, corpus, index)
            info = [options.kpindex, "info", "--json", "--index", index]
            if json.loads(subprocess.check_output(info))["documents"] != size:
                raise SystemExit("documents are missing")
        times = f"{1000 * seconds / size:.2f} | {1000 * processor / size:.2f}"
        print(f"| {size:,} | {times} | {peak // 1024:,} MB |", flush=True)


if __name__ == "__main__":
    main()
