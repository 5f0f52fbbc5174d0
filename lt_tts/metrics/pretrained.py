"""Other people's models, which judge speech, from a folder or the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from lt_tts.errors import UserError, first_sentence, import_extra

RATE = 16_000


@contextmanager
def quiet_transformers(purpose: str) -> Iterator[Any]:
    """The package, without its bars and its reports of heads that are not needed."""
    transformers = import_extra("transformers", "metrics", purpose)
    notices = transformers.utils.logging
    verbosity, bars = notices.get_verbosity(), notices.is_progress_bar_enabled()
    notices.set_verbosity_error()
    notices.disable_progress_bar()
    try:
        yield transformers
    finally:
        notices.set_verbosity(verbosity)
        if bars:
            notices.enable_progress_bar()


def load_pretrained(name: str, family: str, model_class: str, reader_class: str) -> tuple[Any, Any]:
    """A model in eval mode, and what prepares its input. `family` is its `model_type`."""
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    with quiet_transformers(f"Scoring with {name}") as transformers, torch.random.fork_rng([]):
        try:
            if (found := transformers.AutoConfig.from_pretrained(source).model_type) != family:
                raise UserError(f"{name} is a {found} model. Give a {family} one.")
            model = getattr(transformers, model_class).from_pretrained(source, dtype=torch.float32)
            reader = getattr(transformers, reader_class).from_pretrained(source)
        except (OSError, ValueError) as error:
            raise cannot_load(name, error) from error
    return model.eval().requires_grad_(False), reader


def cannot_load(name: str, error: Exception) -> UserError:
    reason = first_sentence(error)
    return UserError(
        f"Cannot load {name} ({reason}). Give a Hugging Face Hub id, which is downloaded once, "
        "or a folder that holds such a model."
    )
