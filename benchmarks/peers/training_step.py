"""One step of mask-predict's training, in kpindex and in PyTorch, on tensors of one shape.

Both train MiniLM's top two layers and the three heads with AdamW and clipping, from the stored
output of the lower layers. Every document fills the window, and every prompt is bare masks.
"""

import json
import math
import re
import subprocess
import time
from pathlib import Path
from typing import Any

import torch
from phrase_peers import BACKBONE
from torch.nn.functional import cosine_similarity, cross_entropy
from transformers import AutoModel

BATCH, WINDOW, MASKS, PIECES, FROZEN, STEPS = 32, 64, 16, 1000, 4, 30
RECIPE = f"""
data = {{ train = "train.jsonl", valid = "valid.jsonl" }}
validation = {{ checkpoint_every = 1000 }}

[model]
window = {WINDOW}
frozen_layers = {FROZEN}
prompt = {{ keywords = 0, other_masks = {MASKS}, wording = false }}

[training]
epochs = 2
shuffles = 1
batch_size = {BATCH}
learning_rate = 5e-4
dropout = 0.0
anchor_weight = 8.0
mask_pieces = {PIECES}
"""


def kpindex_rate(kpindex: str, labelled: list[dict[str, Any]], folder: Path) -> float:
    """Steps a second: the difference between a run of one step and a longer one."""
    full = [json.dumps(row) for row in labelled if len(row["text"].split()) >= WINDOW]
    (folder / "valid.jsonl").write_text("\n".join(full[:8]))
    (folder / "train.jsonl").write_text("\n".join(full[8 : 8 + BATCH * STEPS]))
    (folder / "recipe.toml").write_text(RECIPE)

    def train_until(step: int) -> float:
        command = [kpindex, "train", "recipe.toml", "--output", "model"]
        started = time.perf_counter()
        log = subprocess.run(
            [*command, "--stop-after", str(step)],
            cwd=folder,
            check=True,
            capture_output=True,
            text=True,
        ).stderr
        loss = re.search(rf"step {step}, .* mask (\S+)", log)
        if not loss or not math.isfinite(float(loss[1])):
            raise SystemExit(f"kpindex did not train: {log}")
        return time.perf_counter() - started

    train_until(1)
    one_step = train_until(2)
    return STEPS / (train_until(3 + STEPS) - one_step)


def pytorch_rate() -> float:
    """Steps a second. The inputs are random, which does not change their cost."""
    backbone = AutoModel.from_pretrained(BACKBONE).eval()
    width, layers = backbone.config.hidden_size, backbone.encoder.layer[FROZEN:]
    present, keyword, mask = (torch.nn.Linear(width, n) for n in (3, 3, PIECES + 2))
    slots = torch.nn.Embedding(MASKS, width)
    weights = list(
        torch.nn.ModuleList([layers, present, keyword, mask, slots]).parameters()
    )
    optimiser = torch.optim.AdamW(weights, 5e-4, fused=True)
    documents, anchors = torch.randn(BATCH, WINDOW, width), torch.randn(BATCH, width)
    tags = torch.randint(3, (2, BATCH * WINDOW))
    fills = torch.randint(PIECES, (BATCH * MASKS,))
    sees = torch.ones(1, 1, WINDOW + MASKS, WINDOW + MASKS, dtype=torch.bool).tril()
    sees[..., :WINDOW] = True

    def step() -> float:
        prompts = backbone.embeddings.LayerNorm(slots.weight.expand(BATCH, -1, -1))
        states = torch.cat([documents, prompts], 1)
        for layer in layers:
            states = layer(states, sees)
        words, masks = states[:, :WINDOW], states[:, WINDOW:]
        loss = (
            cross_entropy(present(words).flatten(0, 1), tags[0])
            + cross_entropy(keyword(words).flatten(0, 1), tags[1])
            + cross_entropy(mask(masks).flatten(0, 1), fills)
            + 8 * (1 - cosine_similarity(words.mean(1), anchors)).mean()
        )
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        return float(loss.detach())

    first, started = step(), time.perf_counter()
    losses = [step() for _ in range(STEPS)]
    if not losses[-1] < first:
        raise SystemExit("PyTorch did not learn")
    return STEPS / (time.perf_counter() - started)
