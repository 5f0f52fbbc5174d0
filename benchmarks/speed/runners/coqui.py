"""Coqui's own training step, at lt_tts's sizes, on batches that are already in memory."""

import sys
import time
from pathlib import Path
from typing import Any

import torch
from trainer import Trainer, TrainerArgs
from TTS.config.shared_configs import BaseDatasetConfig
from TTS.tts.configs.fastspeech2_config import Fastspeech2Config
from TTS.tts.configs.tacotron2_config import Tacotron2Config
from TTS.tts.datasets import load_tts_samples
from TTS.tts.models import setup_model
from TTS.tts.models.forward_tts import ForwardTTSArgs
from TTS.vocoder.configs import MelganConfig
from TTS.vocoder.models.gan import GAN

from benchmarks.speed.rounds import read_settings, serve
from benchmarks.speed.runners.inputs import load_crops

COMMON_OPTIONS = {
    "batch_size": 16,
    "run_eval": False,
    "print_step": 50,
    "save_checkpoints": False,
    "optimizer": "Adam",
    "optimizer_params": {},
    "num_loader_workers": 0,
}
VOICE_OPTIONS = COMMON_OPTIONS | {"text_cleaner": "english_cleaners"}


def build_trainer(config: Any, model: Any, samples: list) -> Trainer:
    """Build Coqui's trainer, with the model in training mode."""
    trainer = Trainer(
        TrainerArgs(),
        config,
        ".",
        model=model,
        train_samples=samples,
        parse_command_line_args=False,
    )
    trainer.model.train()
    return trainer


def serve_batches(trainer: Trainer, batches: list, amount: int) -> None:
    """Serve rounds that each train on all of `batches`, which count as `amount` units of work."""

    def work() -> float:
        for index, batch in enumerate(batches):
            trainer.train_step(batch.copy(), len(batches), index, time.time())
        return amount

    serve(work, trainer.model.parameters())


def serve_melgan() -> None:
    """Serve MelGAN's training steps, with the hinge and feature-matching losses."""
    settings = read_settings()
    config = MelganConfig(
        **COMMON_OPTIONS,
        use_mse_gan_loss=False,
        use_hinge_gan_loss=True,
        hinge_G_loss_weight=1,
        use_stft_loss=False,
        grad_clip=[0, 0],
    )
    trainer = build_trainer(config, GAN(config), [])
    trainer.model.train_disc = True
    batches = [list(load_crops(settings, 16, 8192))] * settings.steps
    serve_batches(trainer, batches, len(batches))


def build_fastspeech2_config() -> Any:
    """Return a config with the sizes and losses of lt_tts's FastSpeech 2."""
    blocks = {"hidden_channels_ffn": 1024, "num_heads": 2, "num_layers": 4, "dropout_p": 0.1}
    network = ForwardTTSArgs(
        use_pitch=True,
        use_energy=True,
        hidden_channels=256,
        encoder_params=blocks,
        decoder_params=blocks,
    )
    return Fastspeech2Config(
        **VOICE_OPTIONS,
        model_args=network,
        spec_loss_type="l1",
        use_ssim_loss=False,
        compute_f0=False,
        compute_energy=False,
    )


def build_tacotron2_config() -> Any:
    """Return a config without the losses that lt_tts's Tacotron 2 lacks."""
    return Tacotron2Config(
        **VOICE_OPTIONS,
        decoder_ssim_alpha=0,
        decoder_diff_spec_alpha=0,
        postnet_ssim_alpha=0,
        postnet_diff_spec_alpha=0,
        attention_norm="softmax",
        separate_stopnet=False,
    )


def serve_voice(config: Any) -> None:
    """Serve epochs of a voice's training."""
    corpus = str(Path(read_settings().inputs, "corpus"))
    dataset = BaseDatasetConfig(formatter="ljspeech", meta_file_train="metadata.csv", path=corpus)
    config.datasets = [dataset]
    samples, _ = load_tts_samples(config, eval_split=False)
    trainer = build_trainer(config, setup_model(config), samples)
    batches = list(trainer.get_train_dataloader(samples=samples, verbose=False))
    for batch in batches:
        # Extracting the real pitch takes minutes, and its values do not affect a step's time.
        batch_size, frames = batch["mel"].shape[:2]
        batch["pitch"] = 1 + torch.rand(batch_size, 1, frames)
        batch["energy"] = 1 + torch.rand(batch_size, 1, frames)
    serve_batches(trainer, batches, sum(int(batch["mel_lengths"].sum()) for batch in batches))


def main() -> None:
    """Serve the model that the command line names."""
    model = sys.argv[1]
    if model == "melgan":
        serve_melgan()
    elif model == "fastspeech2":
        serve_voice(build_fastspeech2_config())
    else:
        serve_voice(build_tacotron2_config())


if __name__ == "__main__":
    main()
