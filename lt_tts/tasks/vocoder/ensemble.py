"""Several discriminators as one module, and building it from `model.discriminators`."""

from collections.abc import Mapping

from pydantic import ConfigDict
from torch import Tensor, nn

from lt_tts.audio import MelConfig
from lt_tts.engine import DiscriminatorOutput
from lt_tts.errors import UserError
from lt_tts.settings import NonNegativeNumber, Settings
from lt_tts.tasks.spec import TaskRequest


class DiscriminatorEnsemble(nn.ModuleDict):
    """Runs several discriminators on the same audio, and joins their outputs.

    Args:
        members: The discriminators by name. Each takes audio, (batch, samples). One whose
            `takes_mel` is true also takes the mels, (batch, bins, frames).
        weights: By name, a factor for all of a member's losses. The default is 1.
    """

    def __init__(self, members: Mapping[str, nn.Module], weights: Mapping[str, float]) -> None:
        super().__init__(members)
        self._weights = dict(weights)

    def forward(self, audio: Tensor, mel: Tensor | None = None) -> DiscriminatorOutput:
        """Return the scores and the feature maps of all members."""
        outputs = []
        for name, member in self.items():
            output = member(audio, mel) if getattr(member, "takes_mel", False) else member(audio)
            outputs.append(DiscriminatorOutput.of(output, self._weights.get(name, 1.0)))
        return DiscriminatorOutput.joined(outputs)


class MemberSettings(Settings):
    """One entry of `model.discriminators`. Its other keys are the network's class and arguments."""

    model_config = ConfigDict(extra="allow")

    weight: NonNegativeNumber = 1.0


class EnsembleSettings(Settings):
    """The key of `model` that lists the discriminators. An entry of None removes one."""

    discriminators: dict[str, MemberSettings | None]


def build_ensemble(request: TaskRequest, mel: MelConfig) -> DiscriminatorEnsemble:
    """Build `model.discriminators`, and record them in `request.networks["discriminator"]`."""
    members = {}
    weights = {}
    descriptions = {}
    for name, member in request.settings(EnsembleSettings).discriminators.items():
        if member is not None:
            members[name] = request.network(f"discriminators.{name}", mel)
            descriptions[name] = request.networks.pop(f"discriminators.{name}")
            weights[name] = member.weight
    if not members:
        raise UserError(
            "model.discriminators is empty. To delay them, set discriminator_start_step."
        )
    request.networks["discriminator"] = descriptions
    return DiscriminatorEnsemble(members, weights)
