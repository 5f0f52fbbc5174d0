"""Several discriminators heard as one."""

from collections.abc import Mapping

from torch import Tensor, nn

from lt_tts.engine import Verdicts


class DiscriminatorEnsemble(nn.ModuleDict):
    """A member's weight multiplies all of its losses. One with `takes_mel` is shown the mels."""

    def __init__(self, members: Mapping[str, nn.Module], weights: Mapping[str, float]) -> None:
        super().__init__(members)
        self._weights = dict(weights)

    def forward(self, audio: Tensor, mel: Tensor) -> Verdicts:
        return Verdicts.joined(
            Verdicts.of(
                member(audio, mel) if getattr(member, "takes_mel", False) else member(audio),
                self._weights.get(name, 1.0),
            )
            for name, member in self.items()
        )
