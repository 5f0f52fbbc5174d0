"""The voices of `lt-tts speak`: the one that the command names, and those that its text names."""

import argparse
import logging
from typing import Any

from lt_tts.cli.control_flags import convert_controls
from lt_tts.errors import UserError, format_list
from lt_tts.inference import Voice
from lt_tts.inference.loading import load_vocoder, load_voice

log = logging.getLogger(__name__)


def load_main_voice(options: argparse.Namespace) -> tuple[Voice, dict[str, Any]]:
    """Return the voice, and the values that the command line gives to its controls."""
    vocoder = None
    if options.vocoder is not None:
        vocoder = load_vocoder(options.vocoder, options.device, options.trust)
    voice = load_voice(options.model, vocoder, options.device, options.trust, options.lexicon)
    voice = voice.in_language(options.language)
    if voice.gives_audio:
        log.info("Using %s", voice.path)
    else:
        log.info("Using %s, with %s", voice.path, vocoder.path if vocoder else "Griffin-Lim")

    others: dict[str, Voice] = {}

    def find_voice(name: str) -> tuple[Voice, str]:
        if name not in others:
            try:
                # --trust is for the command's own models. A text may come from anyone.
                other = load_voice(name, None, options.device, trust=False, lexicon=options.lexicon)
                if vocoder and not other.gives_audio:
                    other.use_vocoder(vocoder)
            except UserError as error:
                raise UserError(
                    f"<voice> names {name[:80]!r}, which is neither one of this voice's speakers "
                    f"({format_list(voice.speakers, 20)}) nor a voice that can be loaded. {error}"
                ) from error
            speaker = f", as {other.speakers[0]}" if len(other.speakers) > 1 else ""
            log.info("Using %s for <voice>%s", other.path, speaker)
            others[name] = other
        return others[name], others[name].speakers[0]

    voice.use_voices(find_voice)
    return voice, convert_controls(voice, options.controls)
