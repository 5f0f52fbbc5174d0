"""The spec of the `voice` task, which sets up a run for a text-to-mel network."""

from lt_tts.artifacts.registry import find_network_class
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.errors import UserError
from lt_tts.networks.acoustic import AcousticNetwork
from lt_tts.settings import Arguments, Settings
from lt_tts.tasks.acoustic.data import VoiceData
from lt_tts.tasks.acoustic.module import find_task_class
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores
from lt_tts.text.frontend import TextFrontend


class VoiceSettings(Settings):
    """The keys of `model` that this spec reads.

    Args:
        network: The class of an `AcousticNetwork`, and its arguments.
    """

    network: Arguments


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare the corpus, and build the network, its Lightning module and its data module."""
    settings = request.settings(VoiceSettings)
    request.require_initial("voice")
    network_class = find_network_class("model.network", settings.network, trust=True)
    task_class = find_task_class(network_class)
    task_options = request.settings(task_class.settings_class).model_dump(exclude_unset=True)
    if request.corpus.durations is not None and not getattr(network_class, "uses_durations", True):
        raise UserError(f"{network_class.__name__} has no use for data.durations. Leave it out.")

    frontend_class = getattr(network_class, "frontend_class", TextFrontend)
    corpus = VoiceCorpus(request.corpus, request.inherited, frontend_class)
    request.check_corpus(corpus.recordings, corpus.identity())
    data = VoiceData(corpus, request.corpus, request.seed)
    mel = corpus.recordings.mel
    symbols = corpus.frontend.table.symbols

    network = request.network(
        "network", mel, n_symbols=len(symbols), n_speakers=len(corpus.speakers), n_mels=mel.n_mels
    )
    if not isinstance(network, AcousticNetwork):
        raise UserError(f"model.network: {type(network).__name__} is not an AcousticNetwork.")
    module = request.module(task_class, network=network, mel=MelTransform(mel), **task_options)
    module.speech_scores = SpeechScores.from_request(request, corpus)
    request.load_initial(module, symbols=symbols, speakers=corpus.speakers)
    if _needs_calibration(request, network, mel):
        network.calibrate(mel, *data.calibration_frames())

    return TaskSetup(
        module=module,
        data=data,
        info=corpus.info(request.networks),
        sample_batch=data.named_samples(request.samples),
        recordings=corpus.recordings,
        identity=corpus.identity(),
        usage=corpus.usage(),
    )


def _needs_calibration(request: TaskRequest, network: AcousticNetwork, mel: MelConfig) -> bool:
    """Return whether the network's normalization statistics must be fitted to this corpus.

    Loaded weights keep the statistics that they were trained with, provided that these describe the
    same mels and that the network needs the same set of them. The set depends on the network's
    class, and on the constructor arguments that it lists in `calibration_settings`.
    """
    if request.resumed:
        return False
    base_model = request.base_model
    if base_model.mel != mel:
        return True
    saved = base_model.networks.get("network", {})
    current = request.networks["network"]
    keys = ("name", *network.calibration_settings)
    # A setting that is absent, null or 0 means in each case that the part is left out.
    return any((saved.get(key) or None) != (current.get(key) or None) for key in keys)
