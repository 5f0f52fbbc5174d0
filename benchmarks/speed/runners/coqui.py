"""Coqui's own training step, at lt_tts's sizes, on batches that have been loaded beforehand."""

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

from benchmarks.speed.rounds import given_settings, serve
from benchmarks.speed.runners.speech import crops

settings = given_settings()
COMMON = {"batch_size": 16, "run_eval": False, "print_step": 50, "save_checkpoints": False}
COMMON |= {"optimizer": "Adam", "optimizer_params": {}, "num_loader_workers": 0}
VOICE = COMMON | {"text_cleaner": "english_cleaners"}


def trainer_of(config: Any, model: Any, samples: list) -> Trainer:
    options = {"model": model, "train_samples": samples, "parse_command_line_args": False}
    trainer = Trainer(TrainerArgs(), config, ".", **options)
    trainer.model.train()
    return trainer


def take(trainer: Trainer, batches: list) -> None:
    for number, batch in enumerate(batches):
        trainer.train_step(batch.copy(), len(batches), number, time.time())


def melgan() -> None:
    hinge = {"use_mse_gan_loss": False, "use_hinge_gan_loss": True, "hinge_G_loss_weight": 1}
    config = MelganConfig(**COMMON, **hinge, use_stft_loss=False, grad_clip=[0, 0])
    trainer = trainer_of(config, GAN(config), [])
    trainer.model.train_disc = True
    batches = [list(crops(settings, 16, 8192))] * settings.steps
    serve(lambda: take(trainer, batches) or len(batches), trainer.model.parameters())


def fastspeech2() -> Any:
    blocks = {"hidden_channels_ffn": 1024, "num_heads": 2, "num_layers": 4, "dropout_p": 0.1}
    sizes = {"hidden_channels": 256, "encoder_params": blocks, "decoder_params": blocks}
    network = ForwardTTSArgs(use_pitch=True, use_energy=True, **sizes)
    without = {"use_ssim_loss": False, "compute_f0": False, "compute_energy": False}
    return Fastspeech2Config(**VOICE, **without, model_args=network, spec_loss_type="l1")


def tacotron2() -> Any:
    parts = ("decoder", "postnet")
    without = {f"{part}_{loss}_alpha": 0 for part in parts for loss in ("ssim", "diff_spec")}
    return Tacotron2Config(**VOICE, **without, attention_norm="softmax", separate_stopnet=False)


def voice(config: Any) -> None:
    corpus = str(Path(settings.material, "corpus"))
    listed = BaseDatasetConfig(formatter="ljspeech", meta_file_train="metadata.csv", path=corpus)
    config.datasets = [listed]
    samples, _ = load_tts_samples(config, eval_split=False)
    trainer = trainer_of(config, setup_model(config), samples)
    batches = list(trainer.get_train_dataloader(samples=samples, verbose=False))
    for batch in batches:  # tracking them takes minutes, and their values cost nothing
        batch["pitch"], batch["energy"] = 1 + torch.rand(
            2, len(batch["mel"]), 1, batch["mel"].shape[1]
        )
    frames = sum(int(batch["mel_lengths"].sum()) for batch in batches)
    serve(lambda: take(trainer, batches) or frames, trainer.model.parameters())


if sys.argv[1] == "melgan":
    melgan()
else:
    voice({"fastspeech2": fastspeech2, "tacotron2": tacotron2}[sys.argv[1]]())
