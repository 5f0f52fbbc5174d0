"""`lt-tts speak` for a book, which has chapters and can be resumed."""

import argparse
import hashlib
import json
import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from lt_tts.artifacts.checkpoint import extract_weights
from lt_tts.artifacts.models import read_model
from lt_tts.books.book import Book
from lt_tts.books.narration import Destination, narrate
from lt_tts.books.script import Narrator, warning_once
from lt_tts.files.ownership import Owner
from lt_tts.inference import Voice

log = logging.getLogger(__name__)


def speak_book(
    book: Book, voice: Voice, controls: Mapping[str, Any], options: argparse.Namespace, owner: Owner
) -> None:
    """Write the audio of `book` to the file or the folder that the command names."""

    @cache
    def identify(name: str | None) -> str:
        models = [name or options.model, options.vocoder]
        return " ".join(_identify_model(model) for model in models if model is not None)

    narrator = Narrator(voice, options.speaker, options.seed, controls, options.loudness, identify)
    chapter_format = (options.format or "mp3") if options.to_folder else None
    destination = Destination(options.output, chapter_format, options.subtitles, owner)
    try:
        with warning_once():
            narrate(book, narrator, destination)
    except KeyboardInterrupt:
        log.warning("Stopped. The same command continues after the last finished chapter.")
        raise


def _identify_model(model: str) -> str:
    """Return a digest of what a model computes, wherever it is and whatever it is called."""
    model_file = read_model(model)
    header = model_file.info.to_header()
    settings = [header.get(key) for key in ("networks", "mel", "mel_statistics", "speakers")]
    hasher = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    weights = extract_weights(model_file.checkpoint, model_file.info.role, prefer_average=True)
    for name in sorted(weights):
        hasher.update(name.encode() + np.asarray(weights[name]).tobytes())
    return hasher.hexdigest()
