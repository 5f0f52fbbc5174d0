"""The Vocos package's inference."""

from vocos import Vocos
from vocos.heads import ISTFTHead
from vocos.models import VocosBackbone

from benchmarks.speed.rounds import given_settings, serve
from benchmarks.speed.runners.speech import HOP, RATE, sentences

settings = given_settings()
network = Vocos(None, VocosBackbone(100, 512, 1536, 8), ISTFTHead(512, 1024, HOP, "center"))
network.eval().to(settings.device)
mels = sentences(settings, 100)


def work() -> float:
    for mel in mels:
        network.decode(mel[None].to(settings.device)).cpu()
    return sum(mel.shape[1] for mel in mels) * HOP / RATE


serve(work, network.parameters())
