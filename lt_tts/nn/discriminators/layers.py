"""The building blocks of convolutional discriminators."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.nn.activation import leaky_relu


class SubDiscriminator(nn.Module):
    """A stack of layers with leaky ReLUs, followed by an output layer that gives the scores.

    Args:
        layers: The hidden layers, in order.
        output: The output layer, which has no activation.
        slope: The negative slope of the leaky ReLUs.
        norm: The parametrization to apply to every layer.
    """

    def __init__(
        self,
        layers: Iterable[nn.Module],
        output: nn.Module,
        slope: float,
        norm: Callable[[nn.Module], nn.Module] = weight_norm,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(norm(layer) for layer in layers)
        self.output = norm(output)
        self.slope = slope

    def forward(self, hidden: Tensor) -> list[Tensor]:
        """Return `[*feature_maps, scores]` for an input of shape (batch, channels, ...)."""
        features = compute_feature_maps(self.layers, hidden, self.slope)
        return [*features, self.output(features[-1])]


def compute_feature_maps(layers: Iterable[nn.Module], hidden: Tensor, slope: float) -> list[Tensor]:
    """Apply each layer and a leaky ReLU in turn, and return every activation."""
    features = []
    for layer in layers:
        hidden = leaky_relu(layer(hidden), slope)
        features.append(hidden)
    return features


def add_scores_to_features(outputs: list[Tensor]) -> list[Tensor]:
    """Repeat the scores in `[*feature_maps, scores]`, so that feature matching includes them.

    HiFi-GAN does this, as do the models that are derived from it.
    """
    return [*outputs, outputs[-1]]
