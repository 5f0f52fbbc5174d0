"""The spec of the `recognizer` task."""

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.datamodules import RecognitionData
from lt_tts.errors import UserError
from lt_tts.networks.recognition import TransducerNetwork
from lt_tts.tasks.recognition import build_recognition_parts, initialize_network
from lt_tts.tasks.recognizer.data import RecognizerCorpus
from lt_tts.tasks.recognizer.module import RecognizerSettings, RecognizerTask
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.text.alphabet import Alphabet


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare the corpus, and build the transducer, its Lightning module and its data module."""
    settings = request.settings(RecognizerSettings)
    request.require_initial("recognizer")
    inherited = request.inherited
    base_alphabet = Alphabet.from_header(inherited.text) if "symbols" in inherited.text else None
    corpus = RecognizerCorpus(request.corpus, inherited.mel, base_alphabet)
    recordings = corpus.recordings
    alphabet = corpus.alphabet
    mel = recordings.mel
    split = recordings.split
    data = RecognitionData(recordings, split, corpus.targets, request.corpus, request.seed)

    parts = build_recognition_parts(request, mel, n_symbols=len(alphabet.symbols))
    if not isinstance(parts["network"], TransducerNetwork):
        raise UserError(f"model.network: {type(parts['network']).__name__} is not a transducer.")
    options = settings.model_dump(exclude_unset=True)
    module = request.module(RecognizerTask, alphabet=alphabet, **parts, **options)
    initialize_network(request, module, mel, data, symbols=alphabet.symbols)

    info = ModelInfo(
        kind="recognizer",
        networks=request.networks,
        mel=mel,
        text=alphabet.to_header(),
        longest_seconds=int(split.train.lengths.max()) / mel.sample_rate,
    )
    return TaskSetup(
        module=module,
        data=data,
        info=info,
        sample_batch=data.sample_batch(request.samples.count),
        recordings=recordings,
        identity=corpus.identity(),
        usage=["transcribe", "some.wav"],
    )
