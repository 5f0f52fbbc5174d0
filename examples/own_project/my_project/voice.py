"""A voice with its own network, Lightning module and spec. Every symbol has the same duration."""

import io

import numpy as np
import torch
from torch import nn

from lt_tts import Seq2SeqModule
from lt_tts.networks import Control, Exporter, Speech, VoiceNetwork
from lt_tts.tasks import TaskSetup, VoiceCorpus, VoiceData


def export_spectra(network, info, name):
    """Return a NumPy archive with the symbols and the spectrum that was learned for each."""
    archive = io.BytesIO()
    np.savez(archive, symbols=info.text["symbols"], spectra=network.symbols.weight.numpy())
    return {"spectra.npz": archive.getvalue()}


class EvenVoice(VoiceNetwork):
    """Learns one spectrum for each symbol, and repeats it for a fixed number of frames."""

    # `lt-tts speak` gets the flags --speed, --noise and --brightness.
    controls = {"speed": 1.0, "noise": 0.1, "brightness": 0.0}  # noqa: RUF012
    control_specs = {  # noqa: RUF012
        "noise": Control("how much the sound varies", 0, 2, scales_noise=True),
        "brightness": Control("raises or lowers the high frequencies", -3, 3),
    }
    # `lt-tts export` gets the flag --spectra.
    exporters = {"spectra": Exporter("also write spectra.npz", export_spectra)}  # noqa: RUF012

    def __init__(self, n_symbols, n_speakers, n_mels, frames_per_symbol=6):
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, n_mels)
        self.speakers = nn.Embedding(n_speakers, n_mels)
        self.frames_per_symbol = frames_per_symbol

    def forward(self, symbols, speaker):
        """Return log-mels (batch, length, bins) for `symbols` (batch, length)."""
        return self.symbols(symbols) + self.speakers(speaker)[:, None] - 5

    def synthesize(self, batch, generator, speed, noise, brightness):
        mel = self._predict_mel(batch, torch.tensor([speed]), brightness)[0]
        return Speech(mel + noise * torch.randn(mel.shape, generator=generator).to(mel))

    def onnx_forward(self, inputs):
        mel = self._predict_mel(inputs, inputs["speed"], inputs["brightness"])
        return (mel + inputs["noise"] * torch.randn_like(mel)).mT

    def _predict_mel(self, batch, speed, brightness):
        spectra = self(batch["symbols"], batch["speaker"])
        _, length, n_mels = spectra.shape
        repeats = (self.frames_per_symbol / speed).round().clamp(min=1).long().item()
        symbol_of_frame = torch.arange(length * repeats, device=spectra.device) // repeats
        tilt = torch.linspace(0, 1, n_mels, device=spectra.device)
        return spectra[:, symbol_of_frame] + brightness * tilt


class EvenVoiceTask(Seq2SeqModule):
    """Spreads each utterance's symbols evenly over its frames, and minimizes the L1 error."""

    def losses(self, batch):
        mel = batch["mel"]
        frame_counts = batch["frames"][:, None]
        symbol_counts = (batch["symbols"] > 0).sum(dim=1, keepdim=True)
        positions = torch.arange(mel.shape[1], device=mel.device)
        symbol_of_frame = positions.minimum(frame_counts - 1) * symbol_counts // frame_counts
        predicted = self.network(batch["symbols"].gather(1, symbol_of_frame), batch["speaker"])
        errors = (predicted - mel).abs().mean(dim=2) * (positions < frame_counts)
        # A (sum, count) pair averages correctly over padding, accumulation and devices.
        return {"mel": (errors.sum(), frame_counts.sum())}


def set_up(request):
    """Build the data, the network and the module. The recipe names this spec in `model.task`."""
    corpus = VoiceCorpus(request.corpus, request.inherited, EvenVoice.frontend_class)
    symbols = corpus.frontend.table.symbols
    network = request.network(
        "network",
        n_symbols=len(symbols),
        n_speakers=len(corpus.speakers),
        n_mels=corpus.recordings.mel.n_mels,
    )
    module = request.module(EvenVoiceTask, network=network)
    request.load_initial(module, symbols=symbols, speakers=corpus.speakers)
    return TaskSetup(
        module,
        VoiceData(corpus, request.corpus, request.seed),
        corpus.info(request.networks),
        recordings=corpus.recordings,
        identity=corpus.identity(),
        usage=corpus.usage(),
    )
