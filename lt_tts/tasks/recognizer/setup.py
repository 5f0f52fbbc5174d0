"""The spec of a recogniser."""

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.batching.recognition import RecognitionData
from lt_tts.errors import UserError
from lt_tts.networks.recognition import TransducerNetwork
from lt_tts.tasks.recognition import initialise, shared_arguments
from lt_tts.tasks.recognizer.data import RecognizerCorpus
from lt_tts.tasks.recognizer.module import RecognizerTask
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.text.alphabet import Alphabet


def set_up(request: TaskRequest) -> TaskSetup:
    request.require_initial("recognizer")
    earlier = Alphabet.from_header(request.inherited.text) if request.inherited.text else None
    corpus = RecognizerCorpus(request.corpus, request.inherited.mel, earlier)
    recordings, alphabet, mel = corpus.recordings, corpus.alphabet, corpus.recordings.mel
    split = recordings.split
    data = RecognitionData(recordings, split, corpus.targets, request.corpus, request.seed)
    arguments = shared_arguments(request, mel, n_symbols=len(alphabet.symbols))
    if not isinstance(network := arguments["network"], TransducerNetwork):
        raise UserError(f"model.network: {type(network).__name__} is not a transducer.")
    module = request.module(RecognizerTask, alphabet=alphabet, **arguments)
    initialise(request, module, mel, data, symbols=alphabet.symbols)
    longest, text = max(c.length for c in split.train) / mel.sample_rate, alphabet.to_header()
    info = ModelInfo(
        kind="recognizer", networks=request.networks, mel=mel, text=text, longest_seconds=longest
    )
    samples = data.sample_batch(request.samples["count"])
    identity = recordings.identity(lambda utterance: utterance.text)
    return TaskSetup(module, data, info, samples, recordings, identity, ["transcribe", "some.wav"])
