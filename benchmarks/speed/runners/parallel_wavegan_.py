"""ParallelWaveGAN's own training step, or with `vocode` its inference, at lt_tts's sizes."""

import sys
from typing import Any

import scipy.signal
import torch
from tqdm import tqdm

from benchmarks.speed.rounds import given_settings, serve
from benchmarks.speed.runners.speech import HOP, RATE, crops, sentences

scipy.signal.kaiser = scipy.signal.windows.kaiser  # where it looks for it

from parallel_wavegan import layers, losses, models  # noqa: E402
from parallel_wavegan.bin.train import Trainer  # noqa: E402

settings, (mode, model) = given_settings(), sys.argv[1:]
is_banded = model == "multiband_melgan"


def generator() -> Any:
    if model == "hifigan":
        return models.HiFiGANGenerator()
    banded = {"out_channels": 4, "channels": 384, "upsample_scales": [8, 4, 2], "stacks": 4}
    return models.MelGANGenerator(**banded if is_banded else {})


def discriminator() -> Any:
    if model == "hifigan":
        return models.HiFiGANMultiScaleMultiPeriodDiscriminator()
    smaller = {"max_downsample_channels": 512, "downsample_scales": [4, 4, 4]}
    return models.MelGANMultiScaleDiscriminator(**smaller if is_banded else {})


def train() -> None:
    networks = torch.nn.ModuleDict({"generator": generator(), "discriminator": discriminator()})
    kind = "hinge" if model == "melgan" else "mse"
    criteria = {
        "gen_adv": losses.GeneratorAdversarialLoss(is_banded, kind),
        "dis_adv": losses.DiscriminatorAdversarialLoss(is_banded, kind),
        "feat_match": losses.FeatureMatchLoss(False, False, model == "hifigan"),
        "mel": losses.MelSpectrogramLoss(fmin=0, fmax=RATE / 2, log_base=None),
        "stft": losses.MultiResolutionSTFTLoss(),
        "sub_stft": losses.MultiResolutionSTFTLoss([384, 683, 171], [30, 60, 10], [150, 300, 60]),
        "pqmf": layers.PQMF(),
    }
    torch.nn.ModuleList([networks, *criteria.values()]).to(settings.device)
    optimizers = {
        role: torch.optim.Adam(network.parameters(), 1e-4, (0.5, 0.9), amsgrad=is_banded)
        for role, network in networks.items()
    }
    schedules = {role: torch.optim.lr_scheduler.StepLR(o, 10**6) for role, o in optimizers.items()}
    config = {
        "outdir": ".",
        "generator_params": {"out_channels": 4 if is_banded else 1},
        "use_stft_loss": is_banded,
        "use_subband_stft_loss": is_banded,
        "use_mel_loss": model == "hifigan",
        "use_feat_match_loss": not is_banded,
        "lambda_aux": 45 if model == "hifigan" else 1,
        "lambda_feat_match": 2 if model == "hifigan" else 10,
        "lambda_adv": 2.5 if is_banded else 1,
        "generator_grad_norm": -1,
        "discriminator_grad_norm": -1,
        "discriminator_train_start_steps": 0,
        "train_max_steps": 10**6,
    }
    device = torch.device(settings.device)
    trainer = Trainer(1, 0, {}, {}, networks, criteria, optimizers, schedules, config, device)
    trainer.tqdm = tqdm(disable=True)
    mel, audio = crops(settings, *((64, 16_384) if is_banded else (16, 8192)))
    batches = [((mel,), audio)] * settings.steps
    serve(lambda: len(list(map(trainer._train_step, batches))), networks.parameters())


@torch.inference_mode()
def vocode() -> None:
    network = generator()
    network.remove_weight_norm()
    if is_banded:
        network.pqmf = layers.PQMF()
    network.eval().to(settings.device)
    mels = sentences(settings)
    seconds = sum(mel.shape[1] for mel in mels) * HOP / RATE

    def work() -> float:
        for mel in mels:
            network.inference(mel.T.to(settings.device)).cpu()
        return seconds

    serve(work, network.parameters())


{"train": train, "vocode": vocode}[mode]()
