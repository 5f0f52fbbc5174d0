"""A voice with its own network, module and spec. It gives every symbol the same duration."""

import torch
from torch import nn

from lt_tts import Seq2SeqModule
from lt_tts.networks import Speech, VoiceNetwork
from lt_tts.tasks import TaskSetup, VoiceCorpus, VoiceData


class EvenVoice(VoiceNetwork):
    controls = {"speed": 1.0, "noise": 0.1}  # noqa: RUF012

    def __init__(self, n_symbols, n_speakers, n_mels, frames_per_symbol=6):
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, n_mels)
        self.speakers = nn.Embedding(n_speakers, n_mels)
        self.frames_per_symbol = frames_per_symbol

    def forward(self, symbols, speaker):
        return self.symbols(symbols) + self.speakers(speaker)[:, None] - 5

    def synthesize(self, batch, generator, speed, noise):
        mel = self(batch["symbols"], batch["speaker"])[0]
        mel = mel.repeat_interleave(max(1, round(self.frames_per_symbol / speed)), dim=0)
        return Speech(mel + noise * torch.randn(mel.shape, generator=generator).to(mel))


class EvenVoiceTask(Seq2SeqModule):
    def losses(self, batch):
        mel, frames, symbols = batch["mel"], batch["frames"][:, None], batch["symbols"]
        places = torch.arange(mel.shape[1], device=mel.device)
        owners = places.minimum(frames - 1) * (symbols > 0).sum(dim=1, keepdim=True) // frames
        errors = (self.network(symbols.gather(1, owners), batch["speaker"]) - mel).abs().mean(dim=2)
        return {"mel": ((errors * (places < frames)).sum(), frames.sum())}


def set_up(request):
    corpus = VoiceCorpus(request.corpus, request.inherited)
    symbols, speakers, mel = corpus.frontend.table.symbols, corpus.speakers, corpus.recordings.mel
    sizes = {"n_symbols": len(symbols), "n_speakers": len(speakers), "n_mels": mel.n_mels}
    module = request.module(EvenVoiceTask, network=request.network("network", **sizes))
    request.load_initial(module, symbols=symbols, speakers=speakers)
    return TaskSetup(
        module,
        VoiceData(corpus, request.corpus, request.seed),
        corpus.info(request.networks),
        recordings=corpus.recordings,
        identity=corpus.identity(),
        usage=corpus.usage(),
    )
