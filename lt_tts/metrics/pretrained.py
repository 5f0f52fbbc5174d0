"""Loading the pretrained models that some metrics use, from a folder or the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from lt_tts.errors import UserError, first_sentence, import_extra

#: The sample rate that all of these models expect.
SAMPLE_RATE = 16_000


@contextmanager
def quiet_transformers(purpose: str) -> Iterator[Any]:
    """Import `transformers`, and disable its progress bars and warnings inside this context.

    Args:
        purpose: What the package is needed for. It appears in the error if the package is missing.
    """
    transformers = import_extra("transformers", "metrics", purpose)
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    progress_bars_enabled = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if progress_bars_enabled:
            logging.enable_progress_bar()


def load_pretrained(
    name: str, model_type: str, model_class: str, processor_class: str
) -> tuple[Any, Any]:
    """Load a frozen float32 model in eval mode, and the processor that prepares its input.

    Args:
        name: A Hugging Face Hub id, or a folder.
        model_type: The `model_type` that the model's config must have, such as "whisper".
        model_class: The name of the model's class in `transformers`.
        processor_class: The name of the processor's class in `transformers`.
    """
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    # Building a model draws random numbers, which must not affect training.
    with quiet_transformers(f"Scoring with {name}") as transformers, torch.random.fork_rng([]):
        try:
            actual_type = transformers.AutoConfig.from_pretrained(source).model_type
            if actual_type != model_type:
                raise UserError(f"{name} is a {actual_type} model. Give a {model_type} one.")
            model = getattr(transformers, model_class).from_pretrained(source, dtype=torch.float32)
            processor = getattr(transformers, processor_class).from_pretrained(source)
        except (OSError, ValueError) as error:
            raise make_load_error(name, error) from error
    return model.eval().requires_grad_(False), processor


def make_load_error(name: str, error: Exception) -> UserError:
    """Return the error to raise when the model `name` could not be loaded because of `error`."""
    return UserError(
        f"Cannot load {name} ({first_sentence(error)}). Give a Hugging Face Hub id, which is "
        "downloaded once, or a folder that holds such a model."
    )
