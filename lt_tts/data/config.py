"""The `data` section of a config, and the mel settings that it leads to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lt_tts.audio.mel_config import HIGHEST_DEFAULT_RATE, MelConfig
from lt_tts.data.cache import default_cache_folder
from lt_tts.data.readers import DEMO_CORPUS
from lt_tts.errors import construct, require_number, require_whole


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    path: str | None = None
    test_ids: str | None = None
    validation_size: int | float | None = None
    max_left_out: float = 0.1
    batch_size: int = 16
    validation_batch_size: int = 16
    segment_length: int = 8192
    max_evaluation_seconds: float = 20
    num_workers: int | None = None
    cache_dir: str | None = None
    mel: Mapping[str, Any] | str | None = None
    # For voices:
    text: Mapping[str, Any] | None = None
    batch_frames: int | None = None
    max_seconds: float = 30
    durations: str | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "validation_batch_size", "segment_length"):
            require_whole(name, getattr(self, name))
        require_whole("num_workers", self.num_workers or 0, 0)
        require_number("max_left_out", self.max_left_out, most=1)
        require_number("max_evaluation_seconds", self.max_evaluation_seconds, least=0.1)
        require_number("max_seconds", self.max_seconds, least=0.1)
        if self.batch_frames is not None:
            require_whole("batch_frames", self.batch_frames)

    def workers_on(self, device_type: str) -> int:
        if self.num_workers is not None:
            return self.num_workers
        return 0 if device_type == "cpu" else 2  # they would only take cores from the networks

    @property
    def durations_path(self) -> Path | None:
        return _as_path(self.durations)

    @property
    def corpus_path(self) -> Path:
        return _as_path(self.path) or DEMO_CORPUS

    @property
    def test_ids_path(self) -> Path | None:
        return _as_path(self.test_ids)

    @property
    def cache_path(self) -> Path:
        return _as_path(self.cache_dir) or default_cache_folder()

    def mel_config(self, rates: Counter[int], inherited: MelConfig | None) -> MelConfig:
        """Settings that were given, over a preset, an inherited config or the corpus's default."""
        section = {"preset": self.mel} if isinstance(self.mel, str) else self.mel or {}
        given: dict[str, Any] = {key: value for key, value in section.items() if value is not None}
        if "preset" in given:
            base = construct("data.mel", MelConfig.preset, {"name": given.pop("preset")})
        elif inherited:
            base = inherited
        else:
            commonest = max(rates, key=lambda rate: (rates[rate], rate))
            given.setdefault("sample_rate", min(commonest, HIGHEST_DEFAULT_RATE))
            base = MelConfig()
        if "sample_rate" in given:
            base = construct("data.mel", base.at_rate, {"sample_rate": given["sample_rate"]})
        if "n_fft" in given and base.win_length == base.n_fft:
            given.setdefault("win_length", given["n_fft"])
        return construct("data.mel", MelConfig, vars(base) | given)


def _as_path(value: object) -> Path | None:
    return None if value is None else Path(str(value)).expanduser()
