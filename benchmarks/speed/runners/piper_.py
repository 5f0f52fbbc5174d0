"""Piper's own training step at its medium size, on batches that are already in memory.

The argument is the batch size.
"""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import soundfile
import torch

from benchmarks.speed.rounds import read_settings, serve
from lt_tts.nn.aligner import search_durations


def maximum_path(scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Run lt_tts's monotonic alignment search, because Piper's wheel lacks its compiled one."""
    durations = search_durations(scores, mask[:, 0].long(), mask[..., 0].sum(dim=1).long())
    ends = durations.cumsum(dim=1)[:, None]
    starts = ends - durations[:, None]
    frames = torch.arange(mask.shape[1]).to(mask)[:, None]
    return ((frames >= starts) & (frames < ends)).to(scores)


search_module = ModuleType("monotonic_align")
search_module.maximum_path = maximum_path
sys.modules["piper.train.vits.monotonic_align"] = search_module

from piper.phoneme_ids import phonemes_to_ids  # noqa: E402
from piper.phonemize_espeak import EspeakPhonemizer  # noqa: E402
from piper.train.vits.dataset import UtteranceCollate, UtteranceTensors  # noqa: E402
from piper.train.vits.lightning import VitsModel  # noqa: E402
from piper.train.vits.mel_processing import spectrogram_torch  # noqa: E402


def load_batches(corpus: Path, batch_size: int, device: str) -> list:
    """Read the corpus into Piper's batches, on `device`."""
    phonemizer = EspeakPhonemizer()
    utterances = []
    for row in (corpus / "metadata.csv").read_text("utf-8").splitlines():
        name, text, _ = row.split("|")
        sentences = phonemizer.phonemize("en-us", text)
        ids = np.concatenate([phonemes_to_ids(phonemes) for phonemes in sentences])
        audio = torch.tensor(soundfile.read(corpus / f"wavs/{name}.wav", dtype="float32")[0])
        spectrogram = spectrogram_torch(audio[None], 1024, 22_050, 256, 1024, center=False)[0]
        utterances.append(UtteranceTensors(torch.tensor(ids), spectrogram, audio))
    collate = UtteranceCollate(is_multispeaker=False, segment_size=8192)
    batches = []
    for start in range(0, len(utterances), batch_size):
        batch = collate(utterances[start : start + batch_size])
        for name, value in vars(batch).items():
            if value is not None:
                setattr(batch, name, value.to(device))
        batches.append(batch)
    return batches


def main() -> None:
    """Serve epochs of training."""
    settings = read_settings()
    batch_size = int(sys.argv[1])
    batches = load_batches(Path(settings.inputs, "corpus"), batch_size, settings.device)
    model = VitsModel(batch_size, mos_metric=None).to(settings.device)
    # There is no Trainer, so replace the methods that need one.
    optimizers, _ = model.configure_optimizers()
    model.optimizers = lambda: optimizers
    model.manual_backward = torch.Tensor.backward
    model.log = lambda *_, **__: None
    model.log_dict = model.log

    def work() -> float:
        for index, batch in enumerate(batches):
            model.training_step(batch, index)
        return sum(int(batch.spectrogram_lengths.sum()) for batch in batches)

    serve(work, model.parameters())


if __name__ == "__main__":
    main()
