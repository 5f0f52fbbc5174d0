"""Piper's own training step for its medium size, on batches that have been loaded beforehand."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import soundfile
import torch

from benchmarks.speed.rounds import given_settings, serve
from lt_tts.nn.aligner import search_durations

settings, batch_size = given_settings(), int(sys.argv[1])


def maximum_path(scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Piper's wheel lacks its compiled search, so it is lent ours."""
    durations = search_durations(scores, mask[:, 0].long(), mask[..., 0].sum(dim=1).long())
    ends, frames = durations.cumsum(dim=1)[:, None], torch.arange(mask.shape[1]).to(mask)[:, None]
    return ((frames < ends) & (frames >= ends - durations[:, None])).to(scores)


search = sys.modules["piper.train.vits.monotonic_align"] = ModuleType("search")
search.maximum_path = maximum_path

from piper.phoneme_ids import phonemes_to_ids  # noqa: E402
from piper.phonemize_espeak import EspeakPhonemizer  # noqa: E402
from piper.train.vits.dataset import UtteranceCollate, UtteranceTensors  # noqa: E402
from piper.train.vits.lightning import VitsModel  # noqa: E402
from piper.train.vits.mel_processing import spectrogram_torch  # noqa: E402

phonemizer, corpus, utterances = EspeakPhonemizer(), Path(settings.material, "corpus"), []
for row in (corpus / "metadata.csv").read_text("utf-8").splitlines():
    name, text, _ = row.split("|")
    ids = np.concatenate([phonemes_to_ids(each) for each in phonemizer.phonemize("en-us", text)])
    audio = torch.tensor(soundfile.read(corpus / f"wavs/{name}.wav", dtype="float32")[0])
    spectrum = spectrogram_torch(audio[None], 1024, 22_050, 256, 1024, center=False)[0]
    utterances.append(UtteranceTensors(torch.tensor(ids), spectrum, audio))

collate = UtteranceCollate(is_multispeaker=False, segment_size=8192)
batches = [
    collate(utterances[at : at + batch_size]) for at in range(0, len(utterances), batch_size)
]
for batch in batches:
    vars(batch).update({k: v.to(settings.device) for k, v in vars(batch).items() if v is not None})
model = VitsModel(batch_size, mos_metric=None).to(settings.device)
optimizers, _ = model.configure_optimizers()
model.optimizers, model.manual_backward = lambda: optimizers, torch.Tensor.backward
model.log = model.log_dict = lambda *_, **__: None


def work() -> float:
    for number, batch in enumerate(batches):
        model.training_step(batch, number)
    return sum(int(batch.spectrogram_lengths.sum()) for batch in batches)


serve(work, model.parameters())
