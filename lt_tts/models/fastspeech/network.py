"""FastSpeech (Ren and others, 2019) and FastSpeech 2 (2020)."""

from collections.abc import Sequence

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError
from lt_tts.networks.parallel import Factor, ParallelNetwork, repeat_by_duration
from lt_tts.nn.sequence import Predictor, Transformer


@register_network("fastspeech")
class FastSpeech(ParallelNetwork):
    """With `prosody_layers`, it predicts pitch and energy too, and is FastSpeech 2."""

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

        def transformer(layers: int) -> Transformer:
            return Transformer(width, layers, heads, hidden, (kernels[0], kernels[1]), dropout)

        prosody: dict[str, nn.Module] = {
            name: Predictor(width, width, prosody_kernel, prosody_layers, predictor_dropout)
            for name in (("pitch", "energy") if prosody_layers else ())
        }
        encoder = transformer(encoder_layers)
        duration = Predictor(width, width, 3, 2, predictor_dropout)
        super().__init__(n_symbols, n_speakers, n_mels, width, encoder, duration, prosody)
        self.decoder = transformer(decoder_layers)
        self.output = nn.Linear(width, n_mels)

    def decode(
        self, x: Tensor, durations: Tensor, mask: Tensor, log_pitch: Tensor | None, shift: Factor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        frames = repeat_by_duration(x, durations, mask.shape[1])
        return self.output(self.decoder(frames, mask)), {}
