"""The `data` section of a config, and the mel settings that it leads to."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.mel_config import MelConfig, default_rate, for_synthesis
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.checking.problems import DEFAULT_MAX_SECONDS
from lt_tts.data.readers import DEMO_CORPUS
from lt_tts.errors import UserError, construct, require_choice, require_number, require_whole

_FRAMING = ("n_fft", "hop_length", "win_length")


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    path: str | Sequence[str] | None = None
    columns: str | Sequence[str] | None = None
    speaker_folders: bool | None = None
    trim_db: float | None = None
    loudness: float | None = None
    test_ids: str | None = None
    validation_ids: str | None = None
    validation_size: int | float | None = None
    max_left_out: float = 0.1
    batch_size: int = 16
    validation_batch_size: int = 16
    segment_length: int = 8192
    max_evaluation_seconds: float = 20
    num_workers: int | None = None
    cache_dir: str | None = None
    mel: Mapping[str, Any] | str | None = None
    # What the run that goes on began with; see `resuming`.
    _resumed_mel: MelConfig | None = None
    _resumed_split: Mapping[str, Any] | None = None
    # For vocoders:
    mels_from: str | None = None
    # For voices and recognisers:
    text: Mapping[str, Any] | None = None
    batch_frames: int | None = None
    max_seconds: float = DEFAULT_MAX_SECONDS
    durations: str | None = None
    _resumed_text: Mapping[str, Any] | None = None  # how the run that goes on has read its text
    # For classifiers:
    label: str = "speaker"
    crop_seconds: float | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "validation_batch_size", "segment_length"):
            require_whole(name, getattr(self, name))
        require_whole("num_workers", self.num_workers or 0, 0)
        require_number("max_left_out", self.max_left_out, most=1)
        require_number("max_evaluation_seconds", self.max_evaluation_seconds, least=0.1)
        require_number("max_seconds", self.max_seconds, least=0.1)
        if self.batch_frames is not None:
            require_whole("batch_frames", self.batch_frames)
        require_choice("label", self.label, ("speaker", "text"))
        if self.crop_seconds is not None:
            require_number("crop_seconds", self.crop_seconds, least=0.1)
        if self.trim_db is not None:
            require_number("trim_db, in decibels under the loudest part,", self.trim_db, 10, 120)
        if self.loudness is not None:
            require_number("loudness, in LUFS,", self.loudness, -70, -5)
        if not isinstance(self.speaker_folders, bool | None):
            raise UserError("speaker_folders must be true, false or null.")
        if not isinstance(self.columns, str | list | tuple | None):
            raise UserError("columns must be a list of names, such as [id,speaker,text].")
        if not self.corpus_paths:
            raise UserError("path is an empty list. Give a corpus.")

    def resuming(self, resumed: ModelFile | None) -> "DataConfig":
        """For a run that goes on from `resumed`, which keeps the defaults that it began with."""
        if resumed is None:
            return self
        info, split = resumed.info, resumed.header.get("corpus", {})
        return replace(self, _resumed_text=info.text, _resumed_mel=info.mel, _resumed_split=split)

    @property
    def given_mel(self) -> dict[str, Any]:
        """The settings under `mel` that are not null."""
        section = {"preset": self.mel} if isinstance(self.mel, str) else self.mel or {}
        return {key: value for key, value in section.items() if value is not None}

    @property
    def loader_settings(self) -> dict[str, Any]:
        names = ("batch_size", "validation_batch_size", "num_workers")
        return {name: getattr(self, name) for name in names}

    @property
    def durations_path(self) -> Path | None:
        return _as_path(self.durations)

    @property
    def corpus_paths(self) -> list[Path]:
        return corpus_paths(self.path)

    @property
    def held_out_lists(self) -> tuple[Path | None, Path | None]:
        return _as_path(self.test_ids), _as_path(self.validation_ids)

    @property
    def cache_path(self) -> Path:
        return _as_path(self.cache_dir) or default_cache_folder()

    def mel_config(
        self,
        rates: Counter[int],
        inherited: MelConfig | None,
        usual: Callable[[int], MelConfig] = for_synthesis,
    ) -> MelConfig:
        """Settings that were given, over a preset, an inherited config or the `usual` one."""
        given = self.given_mel
        require_whole("data.mel.sample_rate, in hertz,", given.get("sample_rate", 1000), 1000)
        if "preset" in given:
            base = construct("data.mel", MelConfig.preset, {"name": given.pop("preset")})
        elif inherited:
            base = inherited
        else:
            rate = given.get("sample_rate", default_rate(rates))
            base = construct("data.mel", usual, {"sample_rate": rate})
            if usual is for_synthesis and self._has_own_framing():
                base = MelConfig().at_rate(rate)
        if "sample_rate" in given:
            base = construct("data.mel", base.at_rate, {"sample_rate": given["sample_rate"]})
        if "n_fft" in given and base.win_length == base.n_fft:
            given.setdefault("win_length", given["n_fft"])
        return construct("data.mel", MelConfig, vars(base) | given)

    def _has_own_framing(self) -> bool:
        """Whether the user, or the run that goes on, has decided against the halved frames."""
        resumed, usual = self._resumed_mel, MelConfig()
        if resumed and all(getattr(resumed, key) == getattr(usual, key) for key in _FRAMING):
            return True
        return any(key in self.given_mel for key in _FRAMING)


def corpus_paths(value: object) -> list[Path]:
    return [_as_path(v) or DEMO_CORPUS for v in (value if isinstance(value, list) else [value])]


def _as_path(value: object) -> Path | None:
    if value == "":
        raise UserError("A path under data is empty. If it comes from a variable, set that.")
    return None if value is None else Path(str(value)).expanduser()
