"""Times all of `kpindex build` beside a peer that merely embeds the same documents.

The peer is int8 MiniLM-L6 in Python's onnxruntime at its fastest: a process a core, one document
a run so that nothing is padded, and at most 256 tokens. Its start-up is not counted; kpindex's is.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import subprocess
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

PEER_MODEL = "Xenova/all-MiniLM-L6-v2"
PEER_WINDOW = 256


def embed(model: str, tokenizer_file: str, texts: list[str]) -> float:
    """Embeds `texts` on one core, and returns the documents a second."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(PEER_WINDOW)
    started = time.perf_counter()
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        if not np.isfinite(vector).all():
            raise SystemExit("the peer's vector is not finite")
    return len(texts) / (time.perf_counter() - started)


def peer_rate(texts: list[str], cores: int) -> float:
    files = [
        hf_hub_download(PEER_MODEL, name)
        for name in ("onnx/model_quantized.onnx", "tokenizer.json")
    ]
    with multiprocessing.Pool(cores) as pool:
        shares = [(*files, texts[core::cores]) for core in range(cores)]
        return sum(pool.starmap(embed, shares))


def kpindex_rate(command: list[str], documents: int) -> float:
    started = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - started
    summary = json.loads(output)
    if summary["documents"] != documents or summary["phrases"] == 0:
        raise SystemExit(f"kpindex did not expand {documents} documents: {summary}")
    return documents / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a BEIR corpus.jsonl.gz")
    parser.add_argument("--kpindex", default="target/release/kpindex")
    parser.add_argument(
        "--peer-documents",
        type=int,
        default=5000,
        help="the peer embeds about so many, spread evenly over the corpus",
    )
    arguments, build_options = parser.parse_known_args()
    with gzip.open(arguments.corpus, "rt", encoding="utf-8") as lines:
        texts = [f"{row['title']} {row['text']}" for row in map(json.loads, lines)]
    cores = len(os.sched_getaffinity(0))

    sample = texts[:: max(1, len(texts) // arguments.peer_documents)]
    peer = peer_rate(sample, cores)
    with tempfile.TemporaryDirectory() as index:
        command = [arguments.kpindex, "build", str(arguments.corpus), "--index", index]
        ours = kpindex_rate([*command, "--json", *build_options], len(texts))
    print(f"| On {cores} cores | Documents | Documents a second |\n|---|--:|--:|")
    print(f"| Embedding alone, in Python | {len(sample):,} | {peer:.1f} |")
    print(f"| `kpindex build` | {len(texts):,} | {ours:.1f} ({ours / peer:.2f}x) |")


if __name__ == "__main__":
    main()
