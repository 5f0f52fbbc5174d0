"""The settings of one network's update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch.optim import Optimizer

from lt_tts.engine.schedules import Schedule
from lt_tts.errors import UserError, require_number, require_whole

# Takes parameter groups, as `functools.partial(torch.optim.Adam, lr=1e-4)` does.
OptimizerFactory = Callable[..., Optimizer]


@dataclass(frozen=True, kw_only=True)
class UpdateConfig:
    """How one network is updated. docs/engine.md describes each field."""

    schedule: Schedule = field(default_factory=Schedule)
    clip_norm: float | None = None
    clip_value: float | None = None
    skip_above_norm: float | None = None
    train_only: str | Sequence[str] | None = None
    no_weight_decay: str | Sequence[str] | None = None
    unused_parameters: bool = False
    full_precision: bool = False
    average_decay: float | None = None
    average_warmup: bool = False
    average_batches: int = 8
    max_redos: int = 16
    max_skips: int = 25

    def __post_init__(self) -> None:
        for name in ("clip_norm", "clip_value", "skip_above_norm"):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name))
        if self.clip_norm and self.clip_value:
            raise UserError("set clip_norm or clip_value, not both.")
        if self.average_decay is not None:
            require_number("average_decay", self.average_decay, most=1)
        require_whole("average_batches", self.average_batches)
        require_whole("max_redos", self.max_redos, 0)
        require_whole("max_skips", self.max_skips)
