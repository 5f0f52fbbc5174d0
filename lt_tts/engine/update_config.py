"""The settings that control how one network is updated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from torch.optim import Optimizer

from lt_tts.engine.schedules import Schedule
from lt_tts.errors import UserError, require_number, require_whole

#: A function that builds an optimizer from parameter groups, such as
#: `functools.partial(torch.optim.Adam, lr=1e-4)`.
OptimizerFactory = Callable[..., Optimizer]


@dataclass(frozen=True, kw_only=True)
class UpdateConfig:
    """The settings that control how one network is updated.

    Args:
        schedule: The learning rate schedule.
        clip_norm: The norm to clip the gradient to, instead of the Trainer's `gradient_clip_val`.
            0 disables clipping.
        clip_value: Like `clip_norm`, but it clips each element of the gradient.
        skip_above_norm: An update is skipped if its gradient norm is above this value.
        train_only: Glob patterns for the parameters or modules to train, such as `stages.3`.
            Everything else is frozen.
        no_weight_decay: Glob patterns for the parameters or modules that get no weight decay, such
            as `*.bias`.
        lr_factors: Maps glob patterns to multiples of the optimizer's learning rate. If several
            match a parameter, the last one applies.
        layer_decay: Multiplies the learning rate by this for the last of `layers`, by its square
            for the one before, and so on.
        layers: Glob patterns for the layers of `layer_decay`, from the input to the output. A
            pattern for a list of modules, such as `encoder.layers`, stands for each of its members.
        unused_parameters: Whether some parameters may get no gradient in a step.
        full_precision: Whether this network stays in float32 under mixed precision.
        average_decay: The decay of an exponential moving average of the weights, which validation,
            samples and `lt_tts.load` then use. If None, no average is kept.
        average_warmup: Whether to limit the decay to `(1 + step) / (10 + step)`, so that the
            initial weights do not dominate an early average.
        average_batches: The number of recent batches on which the batch norm statistics of the
            average are computed.
        max_redos: How many times an update that overflows in fp16 is repeated, each time at a lower
            loss scale, before it is skipped.
        max_skips: The number of consecutive skipped updates at which `TrainingStalled` is raised.
    """

    schedule: Schedule = field(default_factory=Schedule)
    clip_norm: float | None = None
    clip_value: float | None = None
    skip_above_norm: float | None = None
    train_only: str | Sequence[str] | None = None
    no_weight_decay: str | Sequence[str] | None = None
    lr_factors: Mapping[str, float] | None = None
    layer_decay: float | None = None
    layers: str | Sequence[str] | None = None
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
            require_number("average_decay", self.average_decay, 0, 1)
        self._check_learning_rates()
        require_whole("average_batches", self.average_batches)
        require_whole("max_redos", self.max_redos, 0)
        require_whole("max_skips", self.max_skips)

    def _check_learning_rates(self) -> None:
        if not isinstance(self.lr_factors, Mapping | None):
            raise UserError("lr_factors must map patterns to numbers, such as {encoder: 0.1}.")
        for pattern, factor in (self.lr_factors or {}).items():
            require_number(f"lr_factors of {pattern} (to freeze it, use train_only)", factor, 1e-12)
        if self.layer_decay is not None:
            require_number("layer_decay", self.layer_decay, 0.01, 1)
            if not self.layers:
                raise UserError("layer_decay needs `layers`, such as [embeddings, encoder.layers].")
