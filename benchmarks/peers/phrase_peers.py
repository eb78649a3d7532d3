"""The peers of `expand`. Each returns documents a second, and its start-up is not counted."""

import time
from typing import Any

import torch
from keybert import KeyBERT
from transformers import AutoTokenizer, BertForMaskedLM

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
PAPER_BACKBONE = "google-bert/bert-base-uncased"
KEYWORDS = 6
# The paper's 384 pieces, less its prompts.
PAPER_WINDOW = 304
PAPER_BATCH = 8


def keybert_rate(texts: list[str]) -> float:
    model = KeyBERT(BACKBONE)
    model.extract_keywords("warming up")
    started = time.perf_counter()
    # All documents in one call, so that a phrase which they share is embedded once.
    found = model.extract_keywords(texts, keyphrase_ngram_range=(1, 3), top_n=10)
    seconds = time.perf_counter() - started
    if sum(map(bool, found)) < 0.9 * len(texts):
        raise SystemExit("KeyBERT found too few phrases")
    return len(texts) / seconds


class PaperModel:
    """Wu et al.'s two passes. Its heads are untrained, which does not change their cost."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(PAPER_BACKBONE)
        self.model = BertForMaskedLM.from_pretrained(PAPER_BACKBONE).eval()
        self.taggers = torch.nn.Linear(self.model.config.hidden_size, 6)

    def prompts(self, keywords: list[str]) -> str:
        masks = "[MASK] [MASK]"
        each = (f"phrase of {word} is {masks} {word} {masks}" for word in keywords)
        return f"{' '.join(each)} other phrases are {'[MASK] ' * 8}"

    def fill(self, texts: list[str]) -> Any:
        """The likeliest piece of every mask."""
        batch = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=PAPER_WINDOW,
            return_tensors="pt",
        )
        ids, is_read = batch["input_ids"], batch["attention_mask"].bool()
        tags = self.taggers(self.model.bert(**batch).last_hidden_state)
        scores = tags[..., 4].masked_fill(~is_read, -torch.inf)
        keywords = ids.gather(1, scores.topk(min(KEYWORDS, ids.shape[1])).indices)
        words = map(self.tokenizer.convert_ids_to_tokens, keywords.tolist())
        prompts = self.tokenizer(
            [self.prompts([word.strip("#[]") for word in own]) for own in words],
            add_special_tokens=False,
            padding=True,
            return_tensors="pt",
        )["input_ids"]
        joined = torch.cat([ids, prompts], 1)
        sees = torch.ones(joined.shape[1], joined.shape[1], dtype=torch.bool).tril()
        sees[:, : ids.shape[1]] = True
        sees = sees & (joined != self.tokenizer.pad_token_id)[:, None, None, :]
        states = self.model.bert(joined, attention_mask=sees).last_hidden_state
        logits = self.model.cls(states[joined == self.tokenizer.mask_token_id])
        if len(logits) < 8 * len(texts) or not logits.isfinite().all():
            raise SystemExit("the paper's method left masks unfilled")
        return logits.argmax(-1)


def paper_rate(texts: list[str]) -> float:
    model, by_length = PaperModel(), sorted(texts, key=len)
    with torch.inference_mode():
        model.fill(by_length[-1:])
        started = time.perf_counter()
        for start in range(0, len(texts), PAPER_BATCH):
            model.fill(by_length[start : start + PAPER_BATCH])
    return len(texts) / (time.perf_counter() - started)
