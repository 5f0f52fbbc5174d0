"""The description of a model that is stored with its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from lt_tts.audio.mel_config import MelConfig, MelStatistics
from lt_tts.text.lexicon import migrate_lexicon


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """Everything besides the weights that is needed to use a model.

    Every field has a default, so that files written before the field existed still open.

    Args:
        kind: `vocoder`, `voice`, `codec`, `recognizer`, `classifier` or `network`. It decides what
            `lt_tts.load` returns.
        networks: For each role, such as `generator`, the network's name and arguments.
        mel: The settings of the mel spectrograms that the model takes or produces. For a codec,
            they give its sample rate, and are those of its metrics.
        mel_statistics: The mean and deviation of each bin, if a vocoder standardizes its input.
        text: The state of a voice's text frontend, or a recognizer's alphabet.
        speakers: The speakers' names, in the order of their embeddings.
        longest_seconds: The duration of a recognizer's longest training recording.
        classes: A classifier's classes, in the order of its logits.
        label: Whether the classes are values of `speaker` or of `text`.
        imported_from: Another project's model that this one was imported or fine-tuned from.
        licence_at: Where the license of `imported_from` is stated.
    """

    kind: str | None = None
    networks: Mapping[str, Any] = field(default_factory=dict)
    mel: MelConfig | None = None
    mel_statistics: MelStatistics | None = None
    text: Mapping[str, Any] = field(default_factory=dict)
    speakers: Sequence[str] = ()
    longest_seconds: float = 0.0
    classes: Sequence[str] = ()
    label: str | None = None
    imported_from: str | None = None
    licence_at: str | None = None

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> "ModelInfo":
        """Read the description from a checkpoint's header or an export's config."""
        names = [info_field.name for info_field in fields(cls)]
        values: dict[str, Any] = {name: header[name] for name in names if name in header}
        values["mel"] = MelConfig(**values["mel"]) if values.get("mel") else None
        if "lexicon" in values.get("text", {}):
            # A stored lexicon may contain the comment lines of its file as entries.
            text = dict(values["text"])
            lexicon = migrate_lexicon(text.pop("lexicon"))
            if lexicon:
                text["lexicon"] = lexicon
            values["text"] = text
        return cls(**values)

    def to_header(self) -> dict[str, Any]:
        """Return the fields as plain data. Empty fields are omitted, except those of the mels."""
        always_stored = ("mel", "mel_statistics")
        return {key: value for key, value in asdict(self).items() if value or key in always_stored}

    @property
    def role(self) -> str:
        """The key in `networks` of the network that inference uses."""
        return "generator" if "generator" in self.networks else "network"

    @property
    def mel_config(self) -> MelConfig:
        """The value of `mel`, for the kinds of model that always have one."""
        assert self.mel, f"a {self.kind} needs mel settings"
        return self.mel
