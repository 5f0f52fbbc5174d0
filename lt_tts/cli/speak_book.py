"""`lt-tts speak` for a book, which has chapters and can be resumed."""

import argparse
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from lt_tts.artifacts.checkpoint import weights_digest
from lt_tts.artifacts.models import find_model
from lt_tts.books.book import Book
from lt_tts.books.narration import Destination, narrate
from lt_tts.books.script import Narrator, warning_once
from lt_tts.files.ownership import Owner
from lt_tts.inference import Voice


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
    with warning_once():
        narrate(
            book, narrator, Destination(options.output, chapter_format, options.subtitles, owner)
        )


def _identify_model(model: str) -> str:
    """Describe what a model computes, wherever it is and whatever it is called."""
    model_file = find_model(model)
    header = model_file.info.to_header()
    settings = [header.get(key) for key in ("networks", "mel", "mel_statistics", "speakers")]
    weights = weights_digest(model_file.checkpoint, model_file.info.role)
    return json.dumps([weights, settings], sort_keys=True)
