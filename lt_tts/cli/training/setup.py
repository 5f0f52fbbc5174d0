"""What each kind of task is given, and gives back, while a run is planned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import LightningDataModule

from lt_tts.artifacts.run_folder import Found
from lt_tts.audio import MelConfig
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError


@dataclass(frozen=True)
class Request:
    config: Mapping[str, Any]
    model: Mapping[str, Any]  # without its `task`
    data: DataConfig
    resumed: Found | None
    initial: Found | None  # from `init_from`, unless the run is resumed

    @property
    def earlier(self) -> Found | None:
        return self.resumed or self.initial

    @property
    def earlier_mel(self) -> MelConfig | None:
        header = self.earlier.header if self.earlier else {}
        return MelConfig(**header["mel"]) if "mel" in header else None

    @property
    def inherited_mel(self) -> MelConfig | None:
        return self.earlier_mel if self.config["init_from"] else None

    def require_initial(self, kind: str) -> None:
        if self.initial and self.initial.header.get("kind") != kind:
            raise UserError(f"init_from: {self.initial.path} is not a {kind}. Give one that is.")


@dataclass(frozen=True)
class Setup:
    task: EngineModule  # with its initial weights
    data: LightningDataModule
    recordings: Recordings
    corpus: Mapping[str, Any]  # what a resume is compared with
    has_validation: bool
    has_test: bool
    sample_batch: Any  # None, if no samples are wanted
    usage: Callable[[str], str]  # the command that uses a run folder
