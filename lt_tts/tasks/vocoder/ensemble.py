"""Runs several discriminators and joins their outputs."""

from collections.abc import Mapping

from torch import Tensor, nn

from lt_tts.audio import MelConfig
from lt_tts.engine import DiscriminatorOutput
from lt_tts.errors import UserError, require_number
from lt_tts.tasks.spec import TaskRequest


class DiscriminatorEnsemble(nn.ModuleDict):
    """A member's weight multiplies all of its losses. One with `takes_mel` is shown the mels."""

    def __init__(self, members: Mapping[str, nn.Module], weights: Mapping[str, float]) -> None:
        super().__init__(members)
        self._weights = dict(weights)

    def forward(self, audio: Tensor, mel: Tensor | None = None) -> DiscriminatorOutput:
        return DiscriminatorOutput.joined(
            DiscriminatorOutput.of(
                member(audio, mel) if getattr(member, "takes_mel", False) else member(audio),
                self._weights.get(name, 1.0),
            )
            for name, member in self.items()
        )


def build_ensemble(request: TaskRequest, mel: MelConfig) -> DiscriminatorEnsemble:
    members, weights, descriptions = {}, {}, {}
    for name, section in request.model["discriminators"].items():
        if section is not None:
            members[name] = request.network(f"discriminators.{name}", mel)
            descriptions[name] = request.networks.pop(f"discriminators.{name}")
            weights[name] = section.get("weight", 1.0)
            require_number(f"model.discriminators.{name}.weight", weights[name])
    if not members:
        raise UserError(
            "model.discriminators is empty. To delay them, set discriminator_start_step."
        )
    request.networks["discriminator"] = descriptions
    return DiscriminatorEnsemble(members, weights)
