"""Learning-rate schedules, as pure functions of the step or the epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lt_tts.errors import UserError, require_choice, require_number, require_whole

_SETTINGS_OF = {
    "constant": (),
    "exponential": ("gamma", "every"),
    "piecewise": ("milestones", "gamma"),
    "polynomial": ("length", "final", "power"),
    "cosine": ("length", "final"),
}


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A factor on the optimizer's learning rate.

    `warmup_steps` of linear growth multiply any kind. The other lengths count `unit`s. A polynomial
    or cosine schedule with no `length` ends where the run does, by `max_steps` or `max_epochs`.
    If the run has neither, its length is `default_length`.
    """

    kind: str = "constant"
    unit: str = "step"
    warmup_steps: int = 0
    gamma: float | Sequence[float] | None = None
    every: int = 1
    milestones: Sequence[int] | None = None
    length: int | None = None
    final: float = 0.0
    power: float = 1.0
    default_length: int | None = None

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, _SETTINGS_OF)
        require_choice("unit", self.unit, ("step", "epoch"))
        require_whole("warmup_steps", self.warmup_steps, 0)
        require_whole("every", self.every)
        require_number("final", self.final)
        require_number("power", self.power)
        for name in ("gamma", "every", "milestones", "length", "final", "power"):
            value, used = getattr(self, name), name in _SETTINGS_OF[self.kind]
            if used and value is None and name != "length":
                raise UserError(f"a {self.kind} schedule needs {name}.")
            if not used and value != (default := getattr(Schedule, name)):
                raise UserError(
                    f"a {self.kind} schedule has no use for {name}={value}. Choose another kind, "
                    f"or set {name} to {'null' if default is None else default}."
                )
        for name in ("length", "default_length"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name))
        if self.kind == "exponential":
            require_number("gamma", self.gamma)
        if self.kind == "piecewise":
            for milestone, gamma in self._drops():
                require_whole("a milestone", milestone, 0)
                require_number("gamma", gamma)

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant" and not self.warmup_steps

    def fitted(self, steps: int | None, steps_per_epoch: float) -> "Schedule":
        """This schedule with a `length`, for a network that takes `steps` steps, if known."""
        if "length" not in _SETTINGS_OF[self.kind] or self.length is not None:
            return self
        if steps is not None and self.unit == "step":
            return replace(self, length=max(1, steps - self.warmup_steps))
        if steps is not None and math.isfinite(steps_per_epoch):
            return replace(self, length=max(1, math.ceil(steps / steps_per_epoch)))
        if self.default_length is None:
            raise UserError(
                f"a {self.kind} schedule needs a length, or a run with max_steps or max_epochs."
            )
        return replace(self, length=self.default_length)

    def factor(self, step: int, epoch: int) -> float:
        """`step` and `epoch` are how many this network has finished, so both start at 0."""
        warmup = min(1.0, (step + 1) / self.warmup_steps) if self.warmup_steps else 1.0
        time = step if self.unit == "step" else epoch
        if self.kind == "piecewise":
            return warmup * math.prod(gamma for at, gamma in self._drops() if time >= at)
        if isinstance(self.gamma, int | float):
            return warmup * self.gamma ** (time // self.every)
        if self.length is None:
            return warmup
        if self.unit == "step":  # the decay starts where the warm-up ends
            time = max(0, time - self.warmup_steps)
        done = min(1.0, time / self.length)
        cosine = self.kind == "cosine"
        left = (1 + math.cos(math.pi * done)) / 2 if cosine else (1 - done) ** self.power
        return warmup * (self.final + (1 - self.final) * left)

    def _drops(self) -> list[tuple[int, float]]:
        milestones = list(self.milestones or ())
        gamma = self.gamma
        gammas = list(gamma) if isinstance(gamma, Sequence) else [gamma or 0.0] * len(milestones)
        if len(gammas) != len(milestones):
            raise UserError("gamma must be one number, or a list with one for each milestone.")
        return list(zip(milestones, gammas, strict=True))
