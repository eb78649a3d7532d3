"""Compares kpindex's BART with Hugging Face Transformers': the logits, and the time of beam search.

Both run on one core, on the same weights and the same word pieces, and are timed in CPU time.

    cargo build --release --workspace --example bart-timer
    pip install torch transformers
    python benchmarks/one2seq/compare_bart.py documents.jsonl.gz
"""

import argparse
import gzip
import itertools
import json
import subprocess
import time
from typing import Any

import torch
from transformers import AutoTokenizer, BartForConditionalGeneration, GenerationConfig

TARGET = " convex optimization; gradient descent; lower bounds"
# In fp32, no log probability may differ by more. Even there, kpindex keeps the encoder's states in fp16.
TOLERANCE = 0.01


def run_ours(options: argparse.Namespace, job: dict[str, Any]) -> dict[str, Any]:
    names = ["backbone", "window", "beam", "max_length"]
    settings = {name: getattr(options, name) for name in names}
    output = subprocess.check_output(
        [options.timer], input=json.dumps(settings | job).encode()
    )
    result: dict[str, Any] = json.loads(output)
    return result


def time_generate(
    model: Any, pieces: list[list[int]], beam: int, max_length: int
) -> float:
    """Searches all the documents as one batch, with the cache, and no other constraint."""
    config = model.config
    rows = [torch.tensor(row) for row in pieces]
    batch = torch.nn.utils.rnn.pad_sequence(rows, True, config.pad_token_id)
    model.generation_config = GenerationConfig(
        num_beams=beam,
        early_stopping=True,
        decoder_start_token_id=config.eos_token_id,
        forced_bos_token_id=config.bos_token_id,
        eos_token_id=config.eos_token_id,
        pad_token_id=config.pad_token_id,
    )
    mask = batch != config.pad_token_id
    model.generate(batch[:1], attention_mask=mask[:1], max_new_tokens=3)
    started = time.process_time()
    # The forced first piece is not one of ours.
    model.generate(batch, attention_mask=mask, max_new_tokens=max_length + 1)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="gzipped JSONL with `text`")
    parser.add_argument("--backbone", default="facebook/bart-base")
    parser.add_argument("--timer", default="target/release/examples/bart-timer")
    parser.add_argument("--documents", type=int, default=10)
    parser.add_argument("--window", type=int, default=128)
    parser.add_argument("--beam", type=int, default=10)
    parser.add_argument("--max-length", type=int, default=40)
    options = parser.parse_args()
    with gzip.open(options.corpus, "rt") as lines:
        texts = [
            json.loads(line)["text"]
            for line in itertools.islice(lines, options.documents)
        ]

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model: Any = BartForConditionalGeneration.from_pretrained(options.backbone)
    tokenizer: Any = AutoTokenizer.from_pretrained(options.backbone)
    target = [model.config.eos_token_id, *tokenizer(TARGET)["input_ids"][:-1]]
    ours = {
        precision: run_ours(
            options, {"precision": precision, "texts": texts, "target": target}
        )
        for precision in ["fp32", "int8"]
    }
    pieces = ours["fp32"]["pieces"]
    logits = model(
        torch.tensor(pieces[:1]), decoder_input_ids=torch.tensor([target])
    ).logits[0]
    expected = logits.log_softmax(-1)
    theirs = time_generate(model, pieces, options.beam, options.max_length)

    print(
        "| | ms a document | Speed | Largest difference in a log probability | Same best piece |"
    )
    print("|---|--:|--:|--:|--:|")
    print(f"| Transformers, fp32 | {1e3 * theirs / len(texts):.0f} | | | |")
    for precision, result in ours.items():
        found = torch.tensor(result["probabilities"]).log()
        difference = (found - expected).abs().max().item()
        same = (found.argmax(-1) == expected.argmax(-1)).sum().item()
        print(
            f"| kpindex, {precision} | {1e3 * result['seconds'] / len(texts):.0f} "
            f"| {theirs / result['seconds']:.2f}x | {difference:.2g} | {same} of {len(target)} |"
        )
        if precision == "fp32" and not difference < TOLERANCE:
            raise SystemExit("the logits differ")


if __name__ == "__main__":
    main()
