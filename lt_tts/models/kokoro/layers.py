"""The layers that Kokoro's parts share. Sequences have the shape (batch, time, channels)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.nn.cpu.snake import instance_norm
from lt_tts.nn.cpu.switch import is_eager, is_enabled
from lt_tts.nn.cpu.winograd.convolution import Convolution
from lt_tts.nn.frames import full_precision

NORM_EPSILON = 1e-5
_SLOPE = 0.2


class Conv(nn.Conv1d):
    """An `nn.Conv1d` over sequences of shape (batch, time, channels)."""

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == self.stride == (1,):
            return functional.linear(x, self.weight.squeeze(2), self.bias)
        if not _runs_channels_last():
            return super().forward(x.mT).mT
        convolution = Convolution(self.stride[0], int(self.padding[0]), self.dilation[0])
        return convolution(x, self.weight, self.bias)


class ConvTranspose(nn.ConvTranspose1d):
    """An `nn.ConvTranspose1d` over sequences of shape (batch, time, channels)."""

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if self.groups > 1 or not _runs_channels_last():
            return super().forward(x.mT).mT
        convolution = Convolution(
            self.stride[0], int(self.padding[0]), output_padding=self.output_padding[0]
        )
        return convolution(x, self.weight, self.bias)


def _runs_channels_last() -> bool:
    return is_eager() and is_enabled("channels_last")


class BidirectionalLSTM(nn.LSTM):
    """A bidirectional LSTM that returns only its outputs, of shape (batch, time, width)."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__(input_width, width // 2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if torch.onnx.is_in_onnx_export():
            return self._trace_as_one_node(x)
        with full_precision(x):
            return super().forward(x.float())[0]

    def _trace_as_one_node(self, x: Tensor) -> Tensor:
        """Emit ONNX's LSTM operator, because the exporter would unroll to the traced length."""

        def stack_directions(name: str) -> Tensor:
            both = torch.stack([getattr(self, f"{name}_l0"), getattr(self, f"{name}_l0_reverse")])
            input_gate, forget_gate, cell_gate, output_gate = both.chunk(4, dim=1)
            return torch.cat([input_gate, output_gate, forget_gate, cell_gate], dim=1)

        biases = torch.cat([stack_directions("bias_ih"), stack_directions("bias_hh")], dim=1)
        outputs = torch.onnx.ops.symbolic(
            "LSTM",
            (
                x.transpose(0, 1),
                stack_directions("weight_ih"),
                stack_directions("weight_hh"),
                biases,
            ),
            {"hidden_size": self.hidden_size, "direction": "bidirectional"},
            dtype=x.dtype,
            shape=(x.shape[1], 2, x.shape[0], self.hidden_size),
        )
        return outputs.permute(2, 0, 1, 3).flatten(2)


class StyleProjection(nn.Linear):
    """Maps a style vector to the scale and the shift that follow a normalization."""

    def __init__(self, style_width: int, channels: int) -> None:
        super().__init__(style_width, 2 * channels)

    def forward(self, style: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Return both with shape (batch, 1, channels), for `style` of shape (batch, width)."""
        scale, shift = super().forward(style)[:, None].chunk(2, dim=2)
        return 1 + scale, shift


class StyledBlock(nn.Module):
    """A residual block of two convolutions, each after adaptive instance normalization (AdaIN).

    Args:
        in_channels: The width of the input.
        out_channels: The width of the output.
        style_width: The width of the style vector.
        upsample: Whether the output has twice as many frames as the input.
    """

    def __init__(
        self, in_channels: int, out_channels: int, style_width: int, upsample: bool = False
    ) -> None:
        super().__init__()
        self.norm1 = StyleProjection(style_width, in_channels)
        self.conv1 = Conv(in_channels, out_channels, 3, padding=1)
        self.norm2 = StyleProjection(style_width, out_channels)
        self.conv2 = Conv(out_channels, out_channels, 3, padding=1)
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != out_channels:
            self.shortcut = Conv(in_channels, out_channels, 1, bias=False)
        self.upsample = None
        if upsample:
            self.upsample = ConvTranspose(
                in_channels, in_channels, 3, 2, padding=1, output_padding=1, groups=in_channels
            )

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        shortcut = self.shortcut(x)
        x = _normalize_and_activate(x, *self.norm1(style))
        if self.upsample is not None:
            x = self.upsample(x)
            shortcut = repeat_frames(shortcut, 2)
        x = _normalize_and_activate(self.conv1(x), *self.norm2(style))
        return (self.conv2(x) + shortcut) / math.sqrt(2)


def _normalize_and_activate(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    normalized = instance_norm(x, NORM_EPSILON)
    return functional.leaky_relu(torch.addcmul(shift, normalized, scale), _SLOPE)


def repeat_frames(x: Tensor, count: int) -> Tensor:
    """Repeat each frame of `x` (batch, time, channels) `count` times."""
    return x[:, :, None].expand(-1, -1, count, -1).flatten(1, 2)
