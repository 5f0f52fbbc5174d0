"""Several discriminators heard as one."""

from torch import Tensor, nn


class DiscriminatorEnsemble(nn.ModuleDict):
    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        return [output for member in self.values() for output in member(audio)]
