"""The peer of `build`: int8 MiniLM-L6 in Python's onnxruntime at its fastest.

A process a core, one document a run so that nothing is padded, and at most 256 tokens.
"""

import multiprocessing
import os
import time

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


def embedding_rate(texts: list[str], cores: int) -> float:
    files = [
        hf_hub_download(PEER_MODEL, name)
        for name in ("onnx/model_quantized.onnx", "tokenizer.json")
    ]
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        shares = [(*files, texts[core::cores]) for core in range(cores)]
        return sum(pool.starmap(embed, shares))
