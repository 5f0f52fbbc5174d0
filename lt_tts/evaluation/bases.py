"""Finding and loading the voices that the evaluated voices started from."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from lt_tts.artifacts.models import is_remote, model_formats
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.errors import UserError, format_list
from lt_tts.inference import Vocoder, Voice
from lt_tts.inference.loading import build_model, find_usable_model

log = logging.getLogger(__name__)

# `imported_from` may end with the locale of the voice, which is no part of its name.
_LOCALE_SUFFIX = re.compile(r" \([a-z]{2,3}_[A-Z]{2}\)$")


@dataclass(frozen=True)
class Base:
    """A voice with which others are compared, usually because their training started from it.

    Args:
        name: Its MODEL argument.
        path: The file or folder that it was read from.
        base_of: The names of the evaluated voices whose base it is.
        voice: The loaded voice, or None if it is itself one of the evaluated voices.
    """

    name: str
    path: Path
    base_of: list[str]
    voice: Voice | None

    @property
    def column(self) -> str:
        """The name under which its results are reported."""
        return f"{self.name} (base)" if self.voice else self.name


def load_bases(
    models: Mapping[str, ModelFile],
    requested: str | None,
    device: torch.device,
    trust: bool,
    vocoder: Vocoder | None,
) -> tuple[list[Base], list[str]]:
    """Return the bases of `models`, and a note for each one that had to be left out.

    Args:
        models: The evaluated voices, by name.
        requested: The base of all of them, instead of what each one records. It is an error if this
            one cannot be loaded.
        device: The device to compute on.
        trust: Whether classes from outside lt_tts may be imported.
        vocoder: The vocoder for a base that predicts mels.
    """
    notes = []
    models_by_base: dict[str, list[str]] = {}
    for name, model in models.items():
        try:
            base_name = requested or _find_base_name(model)
        except UserError as error:
            notes.append(f"The base of {name} is left out. {error}")
            continue
        if base_name and _locate(base_name) != _locate(name):
            models_by_base.setdefault(base_name, []).append(name)

    evaluated = {_locate(name): name for name in models}
    bases = []
    for base_name, base_of in models_by_base.items():
        same_model = evaluated.get(_locate(base_name))
        if same_model:
            bases.append(Base(same_model, models[same_model].path, base_of, None))
            continue
        if not requested:
            log.info("Adding the base voice, %s. --no-base leaves it out.", base_name)
        try:
            voice = _load_voice(base_name, device, trust, vocoder)
        except UserError as error:
            if requested:
                raise
            notes.append(
                f"The base of {format_list(base_of)} is left out, because {base_name} cannot be "
                f"loaded. --base names another. {error}"
            )
            continue
        bases.append(Base(base_name, voice.path, base_of, voice))
    return bases, notes


def _find_base_name(model: ModelFile) -> str | None:
    """Return the MODEL that the training of `model` started from, or None if there was none.

    An export does not record `init_from`, but does record the published voice behind it.
    """
    if model.header.get("init_from"):
        return model.header["init_from"]
    was_trained_here = model.step > 0 or "init_from" in model.header
    if not was_trained_here or not model.info.imported_from:
        return None
    name = _LOCALE_SUFFIX.sub("", model.info.imported_from)
    # Anything else is a description, which must not be taken for a path or a Hub id.
    if not name.startswith(tuple(model_format.scheme for model_format in model_formats())):
        raise UserError(f"It is {name}. Say where that is with --base.")
    return name


def _locate(name: str) -> str:
    """Return a form of a MODEL argument that is the same for every way to write its path."""
    return name if is_remote(name) else str(Path(name).expanduser().resolve())


def _load_voice(name: str, device: torch.device, trust: bool, vocoder: Vocoder | None) -> Voice:
    voice = build_model(find_usable_model(name, "voice"), device, trust)
    if vocoder and not voice.gives_audio:
        voice.use_vocoder(vocoder)
    return voice
