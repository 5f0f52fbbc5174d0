"""What a checkpoint or an export says about its model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from lt_tts.audio.mel import MelStatistics
from lt_tts.audio.mel_config import MelConfig
from lt_tts.text.lexicon import without_comments


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """All that is needed to use a model's weights. docs/formats.md describes each field.

    Every field has a default, so that files from before it was added still open.
    """

    kind: str | None = None  # vocoder, voice, recognizer, classifier or network
    networks: Mapping[str, Any] = field(default_factory=dict)  # by role
    mel: MelConfig | None = None
    mel_statistics: MelStatistics | None = None
    text: Mapping[str, Any] = field(default_factory=dict)
    speakers: Sequence[str] = ()
    longest_seconds: float = 0.0
    classes: Sequence[str] = ()
    label: str | None = None
    imported_from: str | None = None
    licence_at: str | None = None  # where the licence of `imported_from` is stated

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> "ModelInfo":
        values: Any = {each.name: header[each.name] for each in fields(cls) if each.name in header}
        values["mel"] = MelConfig(**values["mel"]) if values.get("mel") else None
        if "lexicon" in values.get("text", {}):
            text = values["text"] = dict(values["text"])
            if lexicon := without_comments(text.pop("lexicon")):
                text["lexicon"] = lexicon
        return cls(**values)

    def to_header(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or "mel" in key}

    @property
    def role(self) -> str:
        """The name of the network that inference uses."""
        return "generator" if "generator" in self.networks else "network"

    @property
    def mel_config(self) -> MelConfig:
        """`mel`, for the kinds that must have one."""
        assert self.mel, f"a {self.kind} needs mel settings"
        return self.mel
