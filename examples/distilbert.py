"""Fine-tune DistilBERT to label spoken commands: each one's intent, or each word's slot.

    pip install transformers
    python examples/distilbert.py sentences    # or tokens

The commands are made up from patterns. The test split has names that training never sees.
"""

import argparse
import logging
import random
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader

from lt_tts import ClassifierTask
from lt_tts.engine import Schedule, UpdateConfig

MODEL = "distilbert/distilbert-base-uncased"
IGNORED = -100
PATTERNS = {
    "call": ["call PERSON", "ring PERSON on DAY", "get me PERSON in CITY"],
    "travel": ["fly to CITY on DAY", "book PERSON a train to CITY", "get me to CITY"],
    "weather": ["will it rain in CITY", "is DAY cold in CITY", "does PERSON need a coat"],
}
SLOTS = {
    "PERSON": "anna omar julia kenji peter ngozi maria david sophie rajesh emily george",
    "CITY": "paris lagos berlin osaka lima dublin cairo toronto madrid reykjavik oslo boston",
    "DAY": "monday tuesday wednesday thursday friday saturday sunday",
}
CLASSES = {"sentences": list(PATTERNS), "tokens": ["other", *SLOTS]}

Command = tuple[list[str], int, list[int]]  # the words, the intent, and each word's slot


def commands(count: int, names: slice) -> list[Command]:
    made = []
    for intent in random.choices(list(PATTERNS), k=count):
        pattern = random.choice(PATTERNS[intent]).split()
        words = [random.choice(SLOTS[w].split()[names]) if w in SLOTS else w for w in pattern]
        slots = [CLASSES["tokens"].index(w) if w in SLOTS else 0 for w in pattern]
        made.append((words, CLASSES["sentences"].index(intent), slots))
    return made


def collate(tokenizer: Any, level: str, rows: list[Command]) -> dict[str, torch.Tensor]:
    words, intents, slots = zip(*rows, strict=True)
    batch = tokenizer(list(words), is_split_into_words=True, padding=True, return_tensors="pt")
    labels = torch.full_like(batch.input_ids, IGNORED)
    for row, own in enumerate(slots):
        for word, slot in enumerate(own):  # only a word's first piece counts
            labels[row, batch.word_to_tokens(row, word).start] = slot
    labels = labels if level == "tokens" else torch.tensor(intents)
    return {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask, "labels": labels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("level", choices=CLASSES)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/distilbert"))
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lt_tts").setLevel(logging.INFO)  # for the report
    seed_everything(0)

    classes, folder = CLASSES[options.level], options.output / options.level
    kind = {
        "sentences": transformers.AutoModelForSequenceClassification,
        "tokens": transformers.AutoModelForTokenClassification,
    }[options.level]
    # from_pretrained leaves dropout off, and Lightning keeps the mode that it is given.
    network = kind.from_pretrained(MODEL, id2label=dict(enumerate(classes))).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    warmup = options.steps // 10
    task = ClassifierTask(
        network,
        classes,
        partial(torch.optim.AdamW, lr=1e-4, weight_decay=0.01, fused=True),
        ignore_index=IGNORED,
        update=UpdateConfig(
            schedule=Schedule(
                kind="polynomial", warmup_steps=warmup, length=options.steps - warmup
            ),
            no_weight_decay=["*.bias", "*LayerNorm", "*layer_norm"],
        ),
    )
    trainer = Trainer(
        devices=1,
        max_steps=options.steps,
        accumulate_grad_batches=2,
        gradient_clip_val=1.0,
        gradient_clip_algorithm="value",
        logger=CSVLogger(folder, name="logs"),
        log_every_n_steps=5,
        enable_checkpointing=False,
    )
    loader = partial(DataLoader, collate_fn=partial(collate, tokenizer, options.level))
    trainer.fit(task, loader(commands(1000, slice(-3)), batch_size=8, shuffle=True))
    trainer.test(task, loader(commands(200, slice(-3, None)), batch_size=50))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    print(f"transformers can load {folder}.")


if __name__ == "__main__":
    main()
