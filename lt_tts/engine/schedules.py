"""Learning rate schedules that are pure functions of the step or the epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lt_tts.errors import UserError, require_choice, require_number, require_whole

_SETTINGS_BY_KIND = {
    "constant": (),
    "exponential": ("gamma", "every"),
    "piecewise": ("milestones", "gamma"),
    "polynomial": ("length", "final", "power"),
    "cosine": ("length", "final"),
}


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A factor by which the optimizer's learning rate is multiplied.

    Args:
        kind: "constant", "exponential", "piecewise", "polynomial" or "cosine".
        unit: The unit of `every`, `milestones` and the lengths: "step" or "epoch". Both are counted
            from the network's first update.
        warmup_steps: The number of steps of linear warmup. It can be combined with any kind.
        gamma: The decay factor of an exponential or piecewise schedule. A piecewise schedule also
            accepts one factor per milestone.
        every: The interval at which an exponential schedule applies `gamma`.
        milestones: The times at which a piecewise schedule applies `gamma`.
        length: The duration of a polynomial or cosine decay. If None, the decay ends with the run,
            at `max_steps` or `max_epochs`.
        final: The factor at the end of a polynomial or cosine decay.
        power: The exponent of a polynomial decay.
        default_length: The length to use if `length` is None and the run has no fixed end.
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
        require_choice("kind", self.kind, _SETTINGS_BY_KIND)
        require_choice("unit", self.unit, ("step", "epoch"))
        require_whole("warmup_steps", self.warmup_steps, 0)
        require_whole("every", self.every)
        require_number("final", self.final)
        require_number("power", self.power)
        self._check_settings_match_kind()
        for name in ("length", "default_length"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name))
        if self.kind == "exponential":
            require_number("gamma", self.gamma)
        if self.kind == "piecewise":
            for milestone, gamma in self._pair_milestones_with_gammas():
                require_whole("a milestone", milestone, 0)
                require_number("gamma", gamma)

    @property
    def is_constant(self) -> bool:
        """Whether the factor is always 1."""
        return self.kind == "constant" and not self.warmup_steps

    def resolve_length(self, num_steps: int | None, steps_per_epoch: float) -> "Schedule":
        """Return this schedule with its `length` filled in, if it needs one.

        Args:
            num_steps: The number of steps for which the network is trained, or None if unknown.
            steps_per_epoch: The number of steps in an epoch, or infinity if unknown.
        """
        if "length" not in _SETTINGS_BY_KIND[self.kind] or self.length is not None:
            return self
        if num_steps is not None and self.unit == "step":
            return replace(self, length=max(1, num_steps - self.warmup_steps))
        if num_steps is not None and math.isfinite(steps_per_epoch):
            return replace(self, length=max(1, math.ceil(num_steps / steps_per_epoch)))
        if self.default_length is None:
            raise UserError(
                f"a {self.kind} schedule needs a length, or a run with max_steps or max_epochs."
            )
        return replace(self, length=self.default_length)

    def factor(self, step: int, epoch: int) -> float:
        """Return the factor after the network has completed `step` steps and `epoch` epochs."""
        warmup = min(1.0, (step + 1) / self.warmup_steps) if self.warmup_steps else 1.0
        time = step if self.unit == "step" else epoch
        if self.kind == "piecewise":
            decays = self._pair_milestones_with_gammas()
            return warmup * math.prod(gamma for milestone, gamma in decays if time >= milestone)
        if isinstance(self.gamma, int | float):  # The schedule is exponential.
            return warmup * self.gamma ** (time // self.every)
        if self.length is None:
            return warmup

        if self.unit == "step":  # The decay starts when the warmup ends.
            time = max(0, time - self.warmup_steps)
        progress = min(1.0, time / self.length)
        if self.kind == "cosine":
            decay = (1 + math.cos(math.pi * progress)) / 2
        else:
            decay = (1 - progress) ** self.power
        return warmup * (self.final + (1 - self.final) * decay)

    def _check_settings_match_kind(self) -> None:
        """Reject missing settings, and settings that this kind of schedule would ignore."""
        for name in ("gamma", "every", "milestones", "length", "final", "power"):
            value = getattr(self, name)
            default = getattr(Schedule, name)
            is_used = name in _SETTINGS_BY_KIND[self.kind]
            if is_used and value is None and name != "length":
                raise UserError(f"a {self.kind} schedule needs {name}.")
            if not is_used and value != default:
                raise UserError(
                    f"a {self.kind} schedule has no use for {name}={value}. Choose another kind, "
                    f"or set {name} to {'null' if default is None else default}."
                )

    def _pair_milestones_with_gammas(self) -> list[tuple[int, float]]:
        milestones = list(self.milestones or ())
        if isinstance(self.gamma, Sequence):
            gammas = list(self.gamma)
        else:
            gammas = [self.gamma or 0.0] * len(milestones)
        if len(gammas) != len(milestones):
            raise UserError("gamma must be one number, or a list with one for each milestone.")
        return list(zip(milestones, gammas, strict=True))
