"""The fp16 loss scale of one network."""

from dataclasses import dataclass

from torch.amp import GradScaler


@dataclass
class LossScale:
    """GradScaler's policy, without its one-unscale-per-step rule, which forbids a redo."""

    value: float
    growth: float
    backoff: float
    growth_interval: int
    clean_updates: int = 0

    @classmethod
    def like(cls, scaler: GradScaler) -> "LossScale":
        return cls(
            scaler.get_scale(),
            scaler.get_growth_factor(),
            scaler.get_backoff_factor(),
            scaler.get_growth_interval(),
        )

    def lower(self) -> bool:
        """False at the floor: a gradient that is not finite there is no overflow."""
        self.clean_updates = 0
        if self.value * self.backoff < 2**-14:
            return False
        self.value *= self.backoff
        return True

    def record_clean_update(self) -> None:
        self.clean_updates += 1
        if self.clean_updates >= self.growth_interval:
            self.clean_updates = 0
            self.value = min(self.value * self.growth, 2.0**60)
