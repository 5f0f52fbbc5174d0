"""The `data` section of the config, and the mel settings that follow from it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, ValidationError, field_validator, model_validator
from pydantic.dataclasses import dataclass

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.mel_config import MelConfig, default_rate, synthesis_mel_config
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.checks import DEFAULT_MAX_SECONDS
from lt_tts.data.mixture import name_corpora
from lt_tts.data.parts.source import CorpusSource
from lt_tts.data.readers import DEMO_CORPUS
from lt_tts.data.shards import is_sharded
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, construct, format_list
from lt_tts.settings import (
    STRICT,
    NonNegativeInt,
    NonNegativeNumber,
    Number,
    PositiveInt,
    Settings,
    Text,
    explain_validation_error,
    parse_settings,
)
from lt_tts.text.locales import UNDETERMINED, espeak_code, normalize_code

#: The keys of `data` that name a user's own datasets.
DATASET_KEYS = ("train", "validation", "test")

_FRAMING_KEYS = ("n_fft", "hop_length", "win_length")

_Seconds = Annotated[Number, Field(ge=0.1)]
_TrimLevel = Annotated[Number, Field(ge=10, le=120)]
_Loudness = Annotated[Number, Field(ge=-70, le=-5)]
_HarmfulKind = Literal["noise", "echo", "clipping", "music", "speaker"]
_Weight = Annotated[Number, Field(gt=0)]
_Share = Annotated[float, Field(gt=0, lt=1, description="a share below 1")]


class MelSettings(Settings):
    """The `data.mel` section. `DataConfig.mel_config` fills in the settings that are None."""

    preset: str | None = None
    sample_rate: Annotated[int, Field(ge=1000)] | None = Field(default=None, title="in hertz")
    n_fft: PositiveInt | None = None
    hop_length: PositiveInt | None = None
    win_length: PositiveInt | None = None
    n_mels: PositiveInt | None = None
    f_min: NonNegativeNumber | None = None
    f_max: NonNegativeNumber | None = None
    scale: Literal["slaney", "htk"] | None = None
    equal_area: bool | None = None
    log: Literal["ln", "log10"] | None = None
    floor: Annotated[Number, Field(gt=0)] | None = None
    centered: bool | None = None
    standardize: bool | None = None

    @field_validator("preset")
    @classmethod
    def _check_preset(cls, name: str | None) -> str | None:
        if name is not None:
            construct("data.mel", MelConfig.preset, {"name": name})
        return name


class TextSettings(Settings):
    """The `data.text` section. A setting that is None follows the corpus or the base model."""

    language: str | list[str | None] | None = None
    phonemes: bool | None = None
    as_written: bool | None = None
    lexicon: Text | None = None


@dataclass(frozen=True, kw_only=True, config=STRICT)
class DataConfig:
    """The `data` section of a task that reads a corpus.

    conf/data/default.yaml and the files in conf/task describe each key. `dataclasses.replace`
    makes a changed copy, which is validated again.
    """

    path: Text | list[Text] | None = None
    weights: list[_Weight] | None = None
    columns: str | list[Text] | None = None
    speaker_folders: bool | None = None
    trim_db: Annotated[_TrimLevel | None, Field(title="in decibels below the loudest part")] = None
    loudness: Annotated[_Loudness | None, Field(title="in LUFS")] = None
    test_ids: Text | None = None
    validation_ids: Text | None = None
    validation_size: NonNegativeInt | _Share | None = None
    max_left_out: Annotated[Number, Field(ge=0, le=1)] = 0.1
    leave_out_faults: list[_HarmfulKind] | None = None
    batch_size: PositiveInt = 16
    validation_batch_size: PositiveInt = 16
    segment_length: PositiveInt = 8192
    max_evaluation_seconds: _Seconds = 20
    num_workers: NonNegativeInt | None = None
    cache_dir: Text | None = None
    mel: MelSettings = field(default_factory=MelSettings)

    # For vocoders:
    mels_from: Text | None = None

    # For voices and recognizers:
    text: TextSettings = field(default_factory=TextSettings)
    batch_frames: PositiveInt | None = None
    max_seconds: _Seconds = DEFAULT_MAX_SECONDS
    durations: Text | None = None

    # For classifiers:
    label: Literal["speaker", "text"] = "speaker"
    crop_seconds: _Seconds | None = None

    # A task sets this to validate on more of a small corpus, and on sentences that it has not seen.
    _is_clone: bool = False

    # The settings that a resumed run started with. `for_resumed_run` sets them.
    _resumed_mel: InstanceOf[MelConfig] | None = None
    _resumed_split: Mapping[str, Any] | None = None
    _resumed_text: Mapping[str, Any] | None = None
    _keeps_left_out_clips: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _raise_user_errors(cls, arguments: Any, validate: Callable[[Any], Self]) -> Self:
        """Report mistakes in the same way whether the config is parsed, built or copied."""
        try:
            return validate(arguments)
        except ValidationError as error:
            message = explain_validation_error(error, "data", cls, arguments.kwargs)
            raise UserError(message) from None

    @field_validator("mel", mode="before")
    @classmethod
    def _expand_mel(cls, value: object) -> object:
        """Read `data.mel=NAME` as `data.mel.preset=NAME`."""
        if isinstance(value, str):
            return {"preset": value}
        return {} if value is None else value

    @field_validator("text", mode="before")
    @classmethod
    def _expand_text(cls, value: object) -> object:
        return {} if value is None else value

    def __post_init__(self) -> None:
        if not self.corpus_paths:
            raise UserError("data.path is an empty list. Give a corpus.")
        self._require_one_for_each_corpus("data.weights", self.weights)
        self._require_one_for_each_corpus("data.text.language", self.text.language)

    def _require_one_for_each_corpus(self, key: str, values: object) -> None:
        if isinstance(values, list) and len(values) != len(self.corpus_paths):
            raise UserError(
                f"{key} needs one entry for each corpus in data.path, in the same order: "
                f"{format_list(self.corpus_names)}. It has {len(values)}."
            )

    def for_resumed_run(self, resumed: ModelFile | None, may_retrain: bool = False) -> Self:
        """Return a copy that keeps the defaults with which the resumed run started.

        If the run may be retrained, the clips to leave out are chosen again, so that accepting one
        counts as a change to the corpus.
        """
        if resumed is None:
            return self
        return replace(
            self,
            _resumed_text=resumed.info.text,
            _resumed_mel=resumed.info.mel,
            _resumed_split=resumed.header.get("corpus", {}),
            _keeps_left_out_clips=not may_retrain,
        )

    def with_mel(self, **changes: Any) -> Self:
        """Return a copy with these settings of `mel` changed."""
        mel = parse_settings("data.mel", MelSettings, self.mel.non_null() | changes)
        return replace(self, mel=mel)

    def with_text(self, **changes: Any) -> Self:
        """Return a copy with these settings of `text` changed."""
        text = parse_settings("data.text", TextSettings, self.text.non_null() | changes)
        return replace(self, text=text)

    @property
    def loader_settings(self) -> dict[str, Any]:
        """The batch sizes, the workers and the mixture, as arguments of `DatasetsModule`."""
        return {
            "batch_size": self.batch_size,
            "validation_batch_size": self.validation_batch_size,
            "num_workers": self.num_workers,
            "decodes_audio": any(map(is_sharded, self.corpus_paths)),
            "max_left_out": self.max_left_out,
            "corpus_names": self.corpus_names,
            "weights": self.weights,
        }

    @property
    def corpus_names(self) -> list[str]:
        """A different name for each corpus, as in the metric `val/<name>/loss`."""
        return name_corpora(self.corpus_paths)

    def get_corpus_language(self, position: int) -> str | None:
        """Return the code that `text.language` gives to the corpus at `position` in `path`."""
        setting = self.text.language
        language = setting[position] if isinstance(setting, list) else setting
        return normalize_code(language) if language else None

    def language_of(self, utterance: Utterance) -> str | None:
        """Return the code of an utterance's language, if `text.language` or its corpus gives it."""
        stated = espeak_code(utterance.language or UNDETERMINED)
        setting = self.get_corpus_language(utterance.corpus)
        return setting or (None if stated == UNDETERMINED else stated)

    @property
    def durations_path(self) -> Path | None:
        """The folder of TextGrids, or the teacher model, that gives the durations."""
        return _to_path(self.durations)

    @property
    def corpus_paths(self) -> list[Path]:
        """The path of each corpus. It is the demo corpus if `path` is None."""
        return list_corpus_paths(self.path)

    @property
    def source(self) -> CorpusSource:
        """The settings with which the corpus is opened."""
        return CorpusSource(
            self.corpus_paths,
            self.cache_path,
            self.columns,
            self.speaker_folders,
            self._resumed_split,
        )

    @property
    def held_out_lists(self) -> tuple[Path | None, Path | None]:
        """The files that list the test ids and the validation ids, in that order."""
        return _to_path(self.test_ids), _to_path(self.validation_ids)

    @property
    def cache_path(self) -> Path:
        """The folder for decoded audio and features."""
        return _to_path(self.cache_dir) or default_cache_folder()

    def mel_config(
        self,
        rates: Counter[int],
        inherited: MelConfig | None,
        make_default: Callable[[int], MelConfig] = synthesis_mel_config,
    ) -> MelConfig:
        """Return the run's complete mel settings.

        The settings in `mel` override those of its preset. With no preset they override
        `inherited`, and without that, the task's default.

        Args:
            rates: The number of the corpus's files at each sample rate.
            inherited: The mel settings of the model that the run starts from.
            make_default: Returns the task's default settings for a sample rate.
        """
        overrides = self.mel.non_null()
        overrides.pop("preset", None)
        if self.mel.preset is not None:
            base = MelConfig.preset(self.mel.preset)
        elif inherited:
            base = inherited
        else:
            rate = self.mel.sample_rate or default_rate(rates)
            base = construct("data.mel", make_default, {"sample_rate": rate})
            if make_default is synthesis_mel_config and self._keeps_full_size_frames():
                base = MelConfig().at_rate(rate)
        if self.mel.sample_rate:
            base = construct("data.mel", base.at_rate, {"sample_rate": self.mel.sample_rate})
        if self.mel.n_fft and base.win_length == base.n_fft:
            overrides.setdefault("win_length", self.mel.n_fft)
        return construct("data.mel", MelConfig, vars(base) | overrides)

    def _keeps_full_size_frames(self) -> bool:
        """Return whether the frames stay as they are at a low rate, where the default halves them.

        They do if the user sets a frame size, or if the resumed run started with full-size frames.
        """
        if any(getattr(self.mel, key) is not None for key in _FRAMING_KEYS):
            return True
        if self._resumed_mel is None:
            return False
        full_size = MelConfig()
        return all(
            getattr(self._resumed_mel, key) == getattr(full_size, key) for key in _FRAMING_KEYS
        )


def parse_data_config(section: Mapping[str, Any]) -> DataConfig:
    """Parse the `data` section, apart from any datasets that stand in for the corpus."""
    values = {key: value for key, value in section.items() if key not in DATASET_KEYS}
    return parse_settings("data", DataConfig, values)


def list_corpus_paths(value: object) -> list[Path]:
    """Return the paths that a value of `data.path` stands for."""
    values = value if isinstance(value, list) else [value]
    return [_to_path(item) or DEMO_CORPUS for item in values]


def _to_path(value: object) -> Path | None:
    if value is None:
        return None
    if value == "":
        raise UserError("A path under data is empty. If it comes from a variable, set that.")
    return Path(str(value)).expanduser()
