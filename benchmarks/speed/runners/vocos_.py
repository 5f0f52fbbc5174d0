"""Vocoding by the Vocos package."""

from vocos import Vocos
from vocos.heads import ISTFTHead
from vocos.models import VocosBackbone

from benchmarks.speed.rounds import read_settings, serve
from benchmarks.speed.runners.inputs import HOP_LENGTH, SAMPLE_RATE, load_sentence_mels


def main() -> None:
    """Serve rounds that each vocode three sentences."""
    settings = read_settings()
    backbone = VocosBackbone(100, 512, 1536, 8)
    network = Vocos(None, backbone, ISTFTHead(512, 1024, HOP_LENGTH, "center"))
    network.eval().to(settings.device)
    mels = load_sentence_mels(settings, 100)

    def work() -> float:
        for mel in mels:
            network.decode(mel[None].to(settings.device)).cpu()
        return sum(mel.shape[1] for mel in mels) * HOP_LENGTH / SAMPLE_RATE

    serve(work, network.parameters())


if __name__ == "__main__":
    main()
