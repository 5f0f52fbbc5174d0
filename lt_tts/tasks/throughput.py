"""How much speech a batch of whole utterances holds."""

from torch import Tensor

from lt_tts.audio.mel_config import MelConfig


def frames_and_seconds(frames: Tensor, mel: MelConfig) -> dict[str, Tensor]:
    total = frames.sum()
    return {"frames": total, "audio_seconds": total * mel.hop_length / mel.sample_rate}
