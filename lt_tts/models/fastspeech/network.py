"""FastSpeech (Ren et al., 2019) and FastSpeech 2 (Ren et al., 2020)."""

from collections.abc import Sequence

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError
from lt_tts.networks.parallel import ControlValue, ParallelNetwork
from lt_tts.nn.aligner import repeat_by_duration
from lt_tts.nn.sequence import Transformer, VariancePredictor


@register_network("fastspeech")
class FastSpeech(ParallelNetwork):
    """An encoder and a decoder of feed-forward transformer blocks, with a length regulator between.

    It maps symbol ids of shape (batch, symbols) to log-mels of shape (batch, frames, n_mels).

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_mels: The number of mel bins.
        width: The number of channels in the encoder, the decoder and the predictors.
        hidden: The number of channels inside a block's feed-forward layer.
        heads: The number of attention heads.
        kernels: The kernel sizes of a feed-forward layer's two convolutions.
        encoder_layers: The number of blocks in the encoder.
        decoder_layers: The number of blocks in the decoder.
        dropout: The dropout probability in the encoder and the decoder.
        predictor_dropout: The dropout probability in the duration, pitch and energy predictors.
        prosody_layers: The number of layers in the pitch and energy predictors of FastSpeech 2.
            With 0 there are no such predictors, and the network is the first FastSpeech.
        prosody_kernel: The kernel size of the pitch and energy predictors.
    """

    # The pitch and energy predictors have statistics of their own.
    calibration_settings = ("prosody_layers",)

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int,
        n_mels: int,
        width: int = 256,
        hidden: int = 1024,
        heads: int = 2,
        kernels: Sequence[int] = (9, 1),
        encoder_layers: int = 4,
        decoder_layers: int = 4,
        dropout: float = 0.1,
        predictor_dropout: float = 0.5,
        prosody_layers: int = 0,
        prosody_kernel: int = 5,
    ) -> None:
        if len(kernels) != 2:
            raise UserError("kernels must hold two sizes, such as [9, 1].")
        kernel_pair = (kernels[0], kernels[1])

        prosody: dict[str, nn.Module] = {}
        if prosody_layers:
            for name in ("pitch", "energy"):
                prosody[name] = VariancePredictor(
                    width, width, prosody_kernel, prosody_layers, predictor_dropout
                )
        encoder = Transformer(width, encoder_layers, heads, hidden, kernel_pair, dropout)
        duration = VariancePredictor(width, width, kernel=3, layers=2, dropout=predictor_dropout)
        super().__init__(n_symbols, n_speakers, n_mels, width, encoder, duration, prosody)
        self.decoder = Transformer(width, decoder_layers, heads, hidden, kernel_pair, dropout)
        self.output = nn.Linear(width, n_mels)

    def decode(
        self,
        x: Tensor,
        durations: Tensor,
        mask: Tensor,
        log_pitch: Tensor | None,
        pitch_shift: ControlValue,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        expanded = repeat_by_duration(x, durations, mask.shape[1])
        return self.output(self.decoder(expanded, mask)), {}
