"""Fine-tune DistilBERT to label spoken commands: each one's intent, or each word's slot.

    pip install transformers
    python examples/distilbert.py sentences    # or tokens

The commands are generated from patterns. The test split uses names that training never sees.
"""

import argparse
import logging
import random
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader

from lt_tts import ClassifierTask
from lt_tts.engine import Schedule, UpdateConfig

MODEL = "distilbert/distilbert-base-uncased"
IGNORE_INDEX = -100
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
MODEL_CLASSES = {
    "sentences": transformers.AutoModelForSequenceClassification,
    "tokens": transformers.AutoModelForTokenClassification,
}
# The last three names of each slot are held out for the test split.
TRAIN_NAMES = slice(None, -3)
TEST_NAMES = slice(-3, None)


class Command(NamedTuple):
    """A command's words, with the class index of its intent and of each word's slot."""

    words: list[str]
    intent: int
    slots: list[int]


def generate_commands(count: int, names: slice) -> list[Command]:
    """Return random commands. `names` selects which of each slot's names they may use."""
    commands = []
    for intent in random.choices(list(PATTERNS), k=count):
        words = []
        slots = []
        for part in random.choice(PATTERNS[intent]).split():
            if part in SLOTS:
                words.append(random.choice(SLOTS[part].split()[names]))
                slots.append(CLASSES["tokens"].index(part))
            else:
                words.append(part)
                slots.append(CLASSES["tokens"].index("other"))
        commands.append(Command(words, CLASSES["sentences"].index(intent), slots))
    return commands


def collate(tokenizer: Any, level: str, commands: list[Command]) -> dict[str, torch.Tensor]:
    """Tokenize commands. The labels are (batch,) for sentences and (batch, tokens) for tokens."""
    words = [command.words for command in commands]
    batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    if level == "sentences":
        labels = torch.tensor([command.intent for command in commands])
    else:
        # Only the first token of each word is labeled. The loss ignores the others.
        labels = torch.full_like(batch.input_ids, IGNORE_INDEX)
        for row, command in enumerate(commands):
            for word_index, slot in enumerate(command.slots):
                labels[row, batch.word_to_tokens(row, word_index).start] = slot
    return {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask, "labels": labels}


def main() -> None:
    """Fine-tune and test the model, and save it in the format of transformers."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("level", choices=CLASSES)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/distilbert"))
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lt_tts").setLevel(logging.INFO)  # The test report is logged at this level.
    seed_everything(0)

    classes = CLASSES[options.level]
    folder = options.output / options.level
    network = MODEL_CLASSES[options.level].from_pretrained(MODEL, id2label=dict(enumerate(classes)))
    # from_pretrained returns the model in eval mode, without dropout, and Lightning keeps the mode.
    network.train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    warmup = options.steps // 10
    task = ClassifierTask(
        network,
        classes,
        partial(torch.optim.AdamW, lr=1e-4, weight_decay=0.01, fused=True),
        ignore_index=IGNORE_INDEX,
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
    collate_fn = partial(collate, tokenizer, options.level)
    train = generate_commands(1000, TRAIN_NAMES)
    trainer.fit(task, DataLoader(train, batch_size=8, shuffle=True, collate_fn=collate_fn))
    test = generate_commands(200, TEST_NAMES)
    trainer.test(task, DataLoader(test, batch_size=50, collate_fn=collate_fn))

    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    print(f"Saved the model to {folder}. Load it with transformers.")


if __name__ == "__main__":
    main()
