"""The spec of a voice that predicts mels."""

from lt_tts.artifacts.registry import network_class
from lt_tts.audio import MelTransform
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.errors import UserError
from lt_tts.networks.acoustic import AcousticNetwork
from lt_tts.tasks.acoustic.data import VoiceData
from lt_tts.tasks.acoustic.module import task_class_of
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores
from lt_tts.text.frontend import TextFrontend


def set_up(request: TaskRequest) -> TaskSetup:
    request.require_initial("voice")
    chosen = network_class("model.network", request.model.get("network") or {}, trust=True)
    if request.corpus.durations is not None and not getattr(chosen, "uses_durations", True):
        raise UserError(f"{chosen.__name__} has no use for data.durations. Leave it out.")
    frontend_class = getattr(chosen, "frontend_class", TextFrontend)
    corpus = VoiceCorpus(request.corpus, request.inherited, frontend_class)
    data = VoiceData(corpus, request.corpus, request.seed)
    mel, symbols, speakers = corpus.recordings.mel, corpus.frontend.table.symbols, corpus.speakers
    sizes = {"n_symbols": len(symbols), "n_speakers": len(speakers), "n_mels": mel.n_mels}
    if not isinstance(network := request.network("network", mel, **sizes), AcousticNetwork):
        raise UserError(f"model.network: {type(network).__name__} is not an AcousticNetwork.")
    module = request.module(task_class_of(network), network=network, mel=MelTransform(mel))
    module.speech_scores = SpeechScores.of(request, corpus)
    request.load_initial(module, symbols=symbols, speakers=speakers)
    # Loaded weights keep the scales that they were trained with, if they had all of them.
    theirs, ours = request.base_model.networks.get("network", {}), request.networks["network"]
    is_alike = all((theirs.get(k) or 0) == (ours.get(k) or 0) for k in ("name", "prosody_layers"))
    if not request.resumed and not (request.base_model.mel == mel and is_alike):
        network.calibrate(mel, *data.typical_frames())
    info, samples = corpus.info(request.networks), data.named_samples(request.samples)
    return TaskSetup(
        module, data, info, samples, corpus.recordings, corpus.identity(), corpus.usage()
    )
