"""The interface between a `Voice` and whatever computes its audio."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from lt_tts.controls import Control
from lt_tts.text.frontend import Sentence, TextFrontend

if TYPE_CHECKING:
    from lt_tts.inference.vocoder import Vocoder


class Synthesizer(Protocol):
    """Turns one sentence into audio. The attributes mean the same as those of a `VoiceNetwork`."""

    gives_audio: bool
    frontend_class: type[TextFrontend]
    controls: Mapping[str, float]
    fixed_in_onnx: Sequence[str]

    def control_spec(self, name: str) -> Control | None:
        """Return the declaration of the control `name`, or None if it has only a default."""

    def use_vocoder(self, vocoder: "Vocoder") -> None:
        """Convert mels to audio with `vocoder`. This is not called if `gives_audio` is true."""

    def share_weights(self, other: "Synthesizer") -> None:
        """Save memory by using `other`'s copy of each weight that is equal in the two."""

    def synthesize(
        self,
        sentence: Sentence,
        speaker_id: int,
        controls: Mapping[str, Any],
        seed: int,
        in_pieces: bool,
    ) -> Iterator[np.ndarray]:
        """Yield the audio of a sentence as mono float32 arrays.

        Args:
            sentence: The sentence.
            speaker_id: The index of the speaker.
            controls: A value for each of `controls`.
            seed: The same seed gives the same audio.
            in_pieces: Whether to yield the audio in short pieces, as soon as each is ready. A
                synthesizer that cannot do so yields one array.
        """
