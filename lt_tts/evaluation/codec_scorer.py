"""The scorer of codecs, which treats each bitrate of each codec as a vocoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError
from lt_tts.evaluation.report import UtteranceResult
from lt_tts.evaluation.scorers import VocoderScorer
from lt_tts.inference import Codec
from lt_tts.metrics import CodebookUse

# With fewer frames for each entry, chance alone leaves over 1% of an even codebook unused.
_MIN_FRAMES_PER_ENTRY = 5


@dataclass(frozen=True)
class CodecSetting:
    """One codec at one bitrate.

    Args:
        model: The name of the codec.
        codebooks: The number of codebooks in use.
        bitrate: The bitrate in kbit/s.
    """

    model: str
    codebooks: int
    bitrate: float


class CodecScorer(VocoderScorer):
    """Scores codecs by how well they reconstruct each recording, and by their use of codebooks.

    Args:
        codecs: The codecs, by name.
        bitrates: The bitrates in kbit/s, or "all". None takes 1, 2, 4, 8 and so on codebooks, and
            all of them.
        options: The other arguments of `VocoderScorer`.
    """

    default_metrics = ("stoi", "pesq", "mel_l1")

    def __init__(
        self, codecs: Mapping[str, Codec], bitrates: Sequence[float] | str | None, **options: Any
    ) -> None:
        #: What each of the report's models stands for.
        self.settings: dict[str, CodecSetting] = {}
        self._usage: dict[str, CodebookUse] = {}
        for name, codec in codecs.items():
            for count in _list_codebook_counts(name, codec, bitrates):
                bitrate = codec.bitrates[count - 1]
                label = f"{name} at {bitrate:.3g} kbit/s"
                self.settings[label] = CodecSetting(name, count, bitrate)
                self._usage[label] = CodebookUse(count, codec.codebook_size)
        self._codecs = codecs
        # The codes of the current recording, by codec. Every bitrate takes its first rows.
        self._codes: dict[str, np.ndarray] = {}
        super().__init__(
            {label: codecs[setting.model] for label, setting in self.settings.items()}, **options
        )
        self.description = (
            f"Each codec encodes and decodes up to {self._max_seconds:g} seconds of each "
            "recording. bitrate is in kbit/s, without entropy coding. codebook_use is the share of "
            "a codebook's entries that occur, and perplexity is the number of equally common "
            "entries with the same entropy. Both are means over the codebooks in use. Utterances "
            f"are sorted by {self._sort_metric}, worst first."
        )

    def score(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """Encode the recording once with each codec, and score it at each bitrate."""
        self._codes.clear()
        return super().score(utterance, recording)

    def compute_set_metrics(self) -> dict[str, dict[str, float]]:
        """Return the bitrate and the codebook use of each codec at each bitrate."""
        results = super().compute_set_metrics()
        for label, setting in self.settings.items():
            usage = {name: float(value) for name, value in self._usage[label].compute().items()}
            results[label] = {"bitrate": setting.bitrate, **usage, **results.get(label, {})}
        return results

    def get_warnings(self) -> list[str]:
        """Also warn if there are too few frames to measure codebook use."""
        warnings = super().get_warnings()
        counts = [usage.counts[0] for usage in self._usage.values()]
        sparsest = min(counts, key=lambda entries: float(entries.float().mean()))
        if sparsest.sum() < _MIN_FRAMES_PER_ENTRY * len(sparsest):
            warnings.append(
                f"codebook_use and perplexity are too low, because there are only "
                f"{int(sparsest.sum())} frames for {len(sparsest)} entries. Score more recordings."
            )
        return warnings

    def _reconstruct(self, name: str, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        setting = self.settings[name]
        codec = self._codecs[setting.model]
        if setting.model not in self._codes:
            self._codes[setting.model] = codec.encode(samples, sample_rate)
        codes = self._codes[setting.model][: setting.codebooks]
        self._usage[name].update(torch.from_numpy(codes))
        return codec.decode(codes)


def _list_codebook_counts(
    name: str, codec: Codec, bitrates: Sequence[float] | str | None
) -> list[int]:
    if bitrates is None:
        powers = {2**exponent for exponent in range(codec.codebooks.bit_length())}
        return sorted({*powers, codec.codebooks})
    if isinstance(bitrates, str):
        return list(range(1, codec.codebooks + 1))
    try:
        return sorted({codec.count_codebooks(bitrate) for bitrate in bitrates})
    except UserError as error:
        raise UserError(f"--bitrates, for {name}: {error}") from error
