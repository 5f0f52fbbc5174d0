"""What most discriminators are made of."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.nn.activation import leaky_relu


class SubDiscriminator(nn.Module):
    """Layers with leaky ReLUs, and a last one that scores. Returns what each of them gives."""

    def __init__(
        self,
        layers: Iterable[nn.Module],
        output: nn.Module,
        slope: float,
        norm: Callable[[nn.Module], nn.Module] = weight_norm,
    ) -> None:
        super().__init__()
        self.layers, self.output, self.slope = nn.ModuleList(map(norm, layers)), norm(output), slope

    def forward(self, hidden: Tensor) -> list[Tensor]:
        features = feature_maps(self.layers, hidden, self.slope)
        return [*features, self.output(features[-1])]


def feature_maps(layers: Iterable[nn.Module], hidden: Tensor, slope: float) -> list[Tensor]:
    features = []
    for layer in layers:
        hidden = leaky_relu(layer(hidden), slope)
        features.append(hidden)
    return features


def with_scores_as_features(outputs: list[Tensor]) -> list[Tensor]:
    """HiFi-GAN and its heirs count the scores among the feature maps."""
    return [*outputs, outputs[-1]]
