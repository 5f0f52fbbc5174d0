"""The workloads of `benchmarks.kernels`. The arguments are a workload and the kernels to enable."""

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.speed.rounds import serve
from benchmarks.speed.runners.bare_loop import build_gan_step
from lt_tts.artifacts.registry import build_network
from lt_tts.artifacts.weights import fold_parametrizations
from lt_tts.nn.cpu import cpu_kernels
from lt_tts.runtime import keep_freed_memory
from lt_tts.text.symbols import SOUND

#: Does one round of work, and returns its amount.
Work = Callable[[], float]

_SYMBOL_COUNT = 40
_VITS_MEDIUM_DECODER = {
    "channels": 256,
    "upsample_factors": [8, 8, 4],
    "kernels": [3, 5, 7],
    "dilations": [[1, 2], [2, 6], [3, 12]],
    "two_layer_blocks": False,
}


def build_voice_batch(batch_size: int, frames: int, symbols: int) -> dict[str, Tensor]:
    """Return a random batch for a voice's network, without padding."""
    return {
        "symbols": torch.randint(1, _SYMBOL_COUNT, (batch_size, symbols)),
        "timing": torch.full((batch_size, symbols), SOUND),
        "speaker": torch.zeros(batch_size, dtype=torch.long),
        "mel": torch.randn(batch_size, frames, 80),
        "frames": torch.full((batch_size,), frames),
        "log_pitch": torch.randn(batch_size, frames),
    }


def _build(name: str, **settings: Any) -> Any:
    return build_network(name, {"name": name, **settings}, trust=False)


def _build_vocoding(name: str, n_mels: int = 80) -> Work:
    """A round vocodes five seconds of audio."""
    generator = fold_parametrizations(_build(name))
    mel = torch.randn(1, n_mels, 430)
    return torch.inference_mode()(lambda: generator(mel).numel())


def _build_gan_training(names: list[str], batch_size: int) -> Work:
    """A round is one simultaneous update, on crops of 8,192 samples."""
    networks = torch.nn.ModuleList(_build(name) for name in names)
    mel = torch.randn(batch_size, 80, 32)
    audio = 0.1 * torch.randn(batch_size, 8192)
    step = build_gan_step(networks)

    def work() -> float:
        step(mel, audio)
        return 1

    return work


def _build_voice_training(
    name: str, batch_size: int, frames: int, steps: int, **settings: Any
) -> Work:
    """A round is `steps` training steps on one batch."""
    network = _build(name, n_symbols=_SYMBOL_COUNT, n_speakers=1, n_mels=80, **settings)
    optimizer = torch.optim.Adam(network.parameters(), 1e-5, fused=True)
    batch = build_voice_batch(batch_size, frames, symbols=frames // 6)

    def work() -> float:
        for _ in range(steps):
            errors = [error.mean() for error, _ in network(batch).errors.values()]
            torch.stack(errors).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        return steps

    return work


def _build_speech() -> Work:
    """A round speaks four sentences of random lengths, with a VITS of Piper's medium size."""
    network = fold_parametrizations(_build("vits", n_symbols=_SYMBOL_COUNT, **_VITS_MEDIUM_DECODER))
    lengths = random.Random(0)

    @torch.inference_mode()
    def work() -> float:
        samples = 0
        for _ in range(4):
            batch = build_voice_batch(1, frames=1, symbols=lengths.randint(60, 200))
            samples += len(network.synthesize(batch, torch.Generator(), **network.controls).audio)
        return samples

    return work


def _build_kokoro_speech() -> Work:
    """A round makes three seconds of audio with Kokoro's decoder and generator."""
    network = _build("kokoro")
    units = torch.randn(1, 120, 512)
    pitch = torch.full((1, 240), 150.0)
    inputs = (units, pitch, torch.randn(1, 240), torch.randn(1, 128), torch.randn(1, 72_000))

    @torch.inference_mode()
    def work() -> float:
        return network.decode(*inputs).numel()

    return work


WORKLOADS: dict[str, Callable[[], Work]] = {
    "hifigan_vocoding": partial(_build_vocoding, "hifigan"),
    "melgan_vocoding": partial(_build_vocoding, "melgan"),
    "vocos_vocoding": partial(_build_vocoding, "vocos", n_mels=100),
    "melgan_step": partial(_build_gan_training, ["melgan", "melgan_multiscale"], 16),
    "hifigan_step": partial(
        _build_gan_training, ["hifigan", "multi_period", "hifigan_multiscale"], 16
    ),
    "tacotron2_step": partial(_build_voice_training, "tacotron2", 16, frames=180, steps=1),
    # The recipe's dropout rates, and its 2,000 frames per batch.
    "conv_voice_step": partial(
        _build_voice_training, "conv_voice", 6, 330, steps=4, dropout=0.3, decoder_dropout=0.1
    ),
    "vits_speech": _build_speech,
    "kokoro_speech": _build_kokoro_speech,
}


def main() -> None:
    """Serve rounds of one workload."""
    workload, *kernels = sys.argv[1:]
    keep_freed_memory()  # as the `lt-tts` command does
    torch.manual_seed(0)
    with cpu_kernels(kernels):
        serve(WORKLOADS[workload]())


if __name__ == "__main__":
    main()
