"""Saving and checking the takes that the browser records."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError
from lt_tts.preparing.editing import is_take
from lt_tts.preparing.inventory import ClipState
from lt_tts.preparing.takes import TakeChecker, TakeResult, find_take_span
from lt_tts.quality import find_faults
from lt_tts.studio.library import Library
from lt_tts.terminal import listen_to_progress

MAX_TAKE_SECONDS = 30

_UNCHECKED_REASON = "the studio was closed before this take was checked"
_REPLACED_REASON = "replaced by a later take"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    """The result of a take.

    Args:
        id: The clip that holds it.
        problems: Why it is left out. If there are none, it is in the corpus.
        warnings: What could be better about it.
    """

    id: str
    problems: Sequence[str]
    warnings: Sequence[str]


class Recorder:
    """Adds takes to a corpus.

    Args:
        library: The corpus.
        whisper: The Hub id or the folder of the model that checks the words.
        device: The device that it runs on.
    """

    def __init__(self, library: Library, whisper: str, device: torch.device) -> None:
        self._library = library
        self._whisper = whisper
        self._device = device
        self._lock = threading.RLock()
        self._checker: TakeChecker | None = None
        self._language: str | None = None
        #: What is being loaded and the completed fraction, while the models load.
        self.loading: tuple[str, float] | None = None
        #: Why the words of takes cannot be checked, if they cannot.
        self.error: str | None = None

    def load(self, language: str | None) -> None:
        """Load the models that check takes in `language`, unless they are loaded."""

        def show_progress(description: str, fraction: float, _seconds_left: float | None) -> None:
            self.loading = (description or "Loading the speech recognizer", fraction)

        with self._lock, listen_to_progress(show_progress):
            if self._checker and language == self._language:
                return
            self._checker = None
            self._language = language
            self.error = None
            show_progress("", 0, None)
            try:
                checker = TakeChecker(self._whisper, language, self._device)
                checker.load()
                self._checker = checker
            except UserError as error:
                log.warning("The words of takes will not be checked. %s", error)
                self.error = str(error)
            finally:
                self.loading = None

    def add(self, sound: Sound, text: str, language: str | None) -> Verdict:
        """Save a reading of `text`, and put it in the corpus if it passes the checks."""
        # The take is saved before anything slow happens, so that a crash cannot lose it.
        clip_id = self._library.add_take(sound, text, _UNCHECKED_REASON)
        result = self._check_words(sound, text, language)
        problems = [_as_sentence(result.error)] if result.error else []
        warnings = ["Its words were not checked, so listen to it."] if self.error else []

        if result.span:
            start, end = (round(seconds * sound.rate) for seconds in result.span)
            sound = Sound(sound.samples[start:end], sound.rate)
            [faults] = find_faults([self._library.measure(sound)])
            for fault in faults:
                (problems if fault.is_harmful else warnings).append(f"It {fault.message}")

        state = ClipState(text, bool(problems), " ".join(problems), result.hypothesis)
        self._library.update(clip_id, state, sound)
        if not problems:
            self._leave_out_other_takes(clip_id)
        return Verdict(clip_id, problems, warnings)

    def keep(self, clip_id: str) -> None:
        """Put a take in the corpus despite its problems."""
        text = self._library.find(clip_id).state.text
        self._library.update(clip_id, ClipState(text, is_accepted=True))
        self._leave_out_other_takes(clip_id)

    def _check_words(self, sound: Sound, text: str, language: str | None) -> TakeResult:
        with self._lock:
            # Loading is not tried again for each take, since it can take long to fail.
            if not self.error or language != self._language:
                self.load(language)
            if self._checker:
                return self._checker.check(sound, text)
            span = find_take_span(sound)
            return TakeResult(span, "", None if span else "no speech was heard")

    def _leave_out_other_takes(self, clip_id: str) -> None:
        clips = self._library.snapshot().clips
        text = clips[clip_id].state.text
        for clip in clips.values():
            is_other_take = clip.id != clip_id and is_take(clip.id) and clip.state.text == text
            if is_other_take and not clip.state.is_left_out:
                state = replace(clip.state, is_left_out=True, reason=_REPLACED_REASON)
                self._library.update(clip.id, state)


def _as_sentence(phrase: str) -> str:
    return f"{phrase[0].upper()}{phrase[1:].removesuffix('.')}."
