"""A whole task with its own data: a module, a network, a dataset and a callback."""

from pathlib import Path

import torch
from lightning import Callback
from torch import nn

from lt_tts import Seq2SeqModule


class Denoiser(Seq2SeqModule):
    """Trains `network` to recover the clean signal from the noisy one."""

    def losses(self, batch):
        return {"l1": (self.network(batch["noisy"]) - batch["clean"]).abs().mean(dim=1)}


class Net(nn.Module):
    """Two convolutions, from (batch, samples) to the same shape."""

    def __init__(self, width, kernel=9):
        super().__init__()
        self.first = nn.Conv1d(1, width, kernel, padding="same")
        self.last = nn.Conv1d(width, 1, kernel, padding="same")

    def forward(self, audio):
        return self.last(self.first(audio[:, None]).relu())[:, 0]


class Pairs(torch.utils.data.Dataset):
    """Sine waves in noise. lt_tts seeds torch for each example, so a resumed run is exact."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        clean = torch.sin(torch.arange(256) * (0.05 + 0.1 * index / self.count))
        return {"noisy": clean + 0.3 * torch.randn(256), "clean": clean}


class WriteLastStep(Callback):
    """An ordinary Lightning callback, which writes the final step to the run folder."""

    def on_train_end(self, trainer, module):
        if trainer.is_global_zero:
            Path(trainer.default_root_dir, "last_step.txt").write_text(str(trainer.global_step))
