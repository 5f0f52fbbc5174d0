"""Speaking with a trained clone and with its base voice, so that the user can compare them."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch

from lt_tts.audio.files import Sound
from lt_tts.errors import UserError
from lt_tts.evaluation.bases import load_bases
from lt_tts.evaluation.selection import DataOptions, select_utterances
from lt_tts.inference import Voice
from lt_tts.inference.loading import build_model, find_usable_model
from lt_tts.runtime import release_freed_memory
from lt_tts.studio.workspace import Clone, Workspace

MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class LoadedClone:
    """A clone that is ready to speak.

    Args:
        voice: The clone.
        base: The voice that its training started from, if that can be loaded.
        base_note: The base's name, or else why it cannot be loaded.
        unseen_ids: The clips of the corpus that the clone was not trained on.
    """

    voice: Voice
    base: Voice | None
    base_note: str
    unseen_ids: Sequence[str]


class Listener:
    """Keeps one clone in memory, and loads it again when its weights change.

    Args:
        workspace: The studio's paths.
        device: The device to compute on.
    """

    def __init__(self, workspace: Workspace, device: torch.device) -> None:
        self._workspace = workspace
        self._device = device
        self._lock = threading.Lock()
        self._loaded: LoadedClone | None = None
        self._loaded_key: tuple[str, int] | None = None

    def load(self, clone: Clone) -> LoadedClone:
        """Return the current weights of `clone`, which are loaded if necessary."""
        with self._lock:
            version = self._workspace.voice_version(clone)
            if version is None:
                raise UserError("This voice has not been trained yet. Train it first.")
            if self._loaded is None or self._loaded_key != (clone.recipe, version):
                self._loaded = None  # This frees the previous voice first.
                self._loaded = self._read(clone)
                self._loaded_key = (clone.recipe, version)
                release_freed_memory()
            return self._loaded

    def speak(self, clone: Clone, text: str, use_base: bool) -> Sound:
        """Read `text` with a clone, or with its base voice."""
        if len(text) > MAX_TEXT_LENGTH:
            raise UserError(
                f"The text has {len(text):,} characters, and the limit here is "
                f"{MAX_TEXT_LENGTH:,}. For a longer one, use `lt-tts speak`."
            )
        loaded = self.load(clone)
        voice = loaded.base if use_base else loaded.voice
        if voice is None:
            raise UserError(loaded.base_note)
        speaker = voice.speakers[0] if len(voice.speakers) > 1 else None
        return Sound(voice.speak(text, speaker=speaker), voice.sample_rate)

    def _read(self, clone: Clone) -> LoadedClone:
        path = self._workspace.run_folder(clone).path
        model_file = find_usable_model(path, "voice")
        voice = build_model(model_file, self._device, trust=False)
        models = {str(path): model_file}

        unseen_ids = []
        with suppress(UserError):  # Every clip that is left may have been trained on.
            selection = select_utterances(models, DataOptions(paths=[self._workspace.corpus]))
            unseen_ids = [utterance.id for utterance in selection.utterances]

        bases, notes = load_bases(models, None, self._device, trust=False, vocoder=None)
        if bases and bases[0].voice:
            bases[0].voice.share_weights(voice)
            return LoadedClone(voice, bases[0].voice, bases[0].name, unseen_ids)
        return LoadedClone(voice, None, " ".join(notes) or "This voice has no base.", unseen_ids)
