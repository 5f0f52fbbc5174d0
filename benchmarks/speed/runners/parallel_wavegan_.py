"""ParallelWaveGAN's own training step or inference, at lt_tts's sizes.

The arguments are `train` or `vocode`, and the model's name.
"""

import sys
from typing import Any

import scipy.signal
import torch
from tqdm import tqdm

from benchmarks.speed.rounds import read_settings, serve
from benchmarks.speed.runners.inputs import HOP_LENGTH, SAMPLE_RATE, load_crops, load_sentence_mels

# The package imports this window from where older versions of SciPy had it.
scipy.signal.kaiser = scipy.signal.windows.kaiser

from parallel_wavegan import layers, losses, models  # noqa: E402
from parallel_wavegan.bin.train import Trainer  # noqa: E402


def build_generator(model: str) -> Any:
    """Build the peer's generator for one of lt_tts's recipes."""
    if model == "hifigan":
        return models.HiFiGANGenerator()
    if model == "multiband_melgan":
        return models.MelGANGenerator(
            out_channels=4, channels=384, upsample_scales=[8, 4, 2], stacks=4
        )
    return models.MelGANGenerator()


def build_discriminator(model: str) -> Any:
    """Build the peer's discriminator for one of lt_tts's recipes."""
    if model == "hifigan":
        return models.HiFiGANMultiScaleMultiPeriodDiscriminator()
    if model == "multiband_melgan":
        return models.MelGANMultiScaleDiscriminator(
            max_downsample_channels=512, downsample_scales=[4, 4, 4]
        )
    return models.MelGANMultiScaleDiscriminator()


def serve_training(model: str) -> None:
    """Serve training steps, with the losses of lt_tts's recipe."""
    settings = read_settings()
    is_multiband = model == "multiband_melgan"
    networks = torch.nn.ModuleDict(
        {"generator": build_generator(model), "discriminator": build_discriminator(model)}
    )
    loss_type = "hinge" if model == "melgan" else "mse"
    criteria = {
        "gen_adv": losses.GeneratorAdversarialLoss(is_multiband, loss_type),
        "dis_adv": losses.DiscriminatorAdversarialLoss(is_multiband, loss_type),
        "feat_match": losses.FeatureMatchLoss(False, False, model == "hifigan"),
        "mel": losses.MelSpectrogramLoss(fmin=0, fmax=SAMPLE_RATE / 2, log_base=None),
        "stft": losses.MultiResolutionSTFTLoss(),
        "sub_stft": losses.MultiResolutionSTFTLoss([384, 683, 171], [30, 60, 10], [150, 300, 60]),
        "pqmf": layers.PQMF(),
    }
    torch.nn.ModuleList([networks, *criteria.values()]).to(settings.device)
    optimizers = {}
    schedulers = {}
    for role, network in networks.items():
        optimizer = torch.optim.Adam(network.parameters(), 1e-4, (0.5, 0.9), amsgrad=is_multiband)
        optimizers[role] = optimizer
        schedulers[role] = torch.optim.lr_scheduler.StepLR(optimizer, 10**6)
    config = {
        "outdir": ".",
        "generator_params": {"out_channels": 4 if is_multiband else 1},
        "use_stft_loss": is_multiband,
        "use_subband_stft_loss": is_multiband,
        "use_mel_loss": model == "hifigan",
        "use_feat_match_loss": not is_multiband,
        "lambda_aux": 45 if model == "hifigan" else 1,
        "lambda_feat_match": 2 if model == "hifigan" else 10,
        "lambda_adv": 2.5 if is_multiband else 1,
        "generator_grad_norm": -1,
        "discriminator_grad_norm": -1,
        "discriminator_train_start_steps": 0,
        "train_max_steps": 10**6,
    }
    device = torch.device(settings.device)
    trainer = Trainer(1, 0, {}, {}, networks, criteria, optimizers, schedulers, config, device)
    trainer.tqdm = tqdm(disable=True)
    batch_size, length = (64, 16_384) if is_multiband else (16, 8192)
    mel, audio = load_crops(settings, batch_size, length)

    def work() -> float:
        for _ in range(settings.steps):
            trainer._train_step(((mel,), audio))
        return settings.steps

    serve(work, networks.parameters())


@torch.inference_mode()
def serve_vocoding(model: str) -> None:
    """Serve rounds that each vocode three sentences."""
    settings = read_settings()
    network = build_generator(model)
    network.remove_weight_norm()
    if model == "multiband_melgan":
        network.pqmf = layers.PQMF()
    network.eval().to(settings.device)
    mels = load_sentence_mels(settings)
    seconds = sum(mel.shape[1] for mel in mels) * HOP_LENGTH / SAMPLE_RATE

    def work() -> float:
        for mel in mels:
            network.inference(mel.T.to(settings.device)).cpu()
        return seconds

    serve(work, network.parameters())


def main() -> None:
    """Serve the mode and model that the command line names."""
    mode, model = sys.argv[1:]
    if mode == "train":
        serve_training(model)
    else:
        serve_vocoding(model)


if __name__ == "__main__":
    main()
