"""The spec of a classifier of recordings."""

from lt_tts.artifacts.info import ModelInfo
from lt_tts.data.batching.recognition import RecognitionData
from lt_tts.errors import UserError
from lt_tts.tasks.classifier.audio import AudioClassifierTask
from lt_tts.tasks.classifier.criteria import loss_and_metrics
from lt_tts.tasks.classifier.data import ClassifierCorpus
from lt_tts.tasks.recognition import initialise, shared_arguments
from lt_tts.tasks.spec import TaskRequest, TaskSetup


def set_up(request: TaskRequest) -> TaskSetup:
    request.require_initial("classifier")
    corpus = ClassifierCorpus(request.corpus, request.inherited.mel)
    recordings, classes, mel = corpus.recordings, corpus.classes, corpus.recordings.mel
    data = RecognitionData(recordings, corpus.split, corpus.targets, request.corpus, request.seed)
    arguments = shared_arguments(request, mel, n_classes=len(classes))
    arguments |= loss_and_metrics(request.model, len(classes))
    monitor, mode = request.checkpoint["monitor"], request.checkpoint["mode"]
    for name, metric in arguments["metrics"].items():
        best = {True: "max", False: "min", None: None}[metric.higher_is_better]
        if monitor == f"val/{name}" and None not in (best, mode) and best != mode:
            raise UserError(
                f"The worst val/{name} would be kept as the best. Set checkpoint.mode={best}."
            )
    module = request.module(AudioClassifierTask, classes=classes, **arguments)
    initialise(request, module, mel, data, classes=classes)
    label, identity = request.corpus.label, recordings.identity(corpus.label_of)
    info = ModelInfo(
        kind="classifier", networks=request.networks, mel=mel, classes=classes, label=label
    )
    return TaskSetup(module, data, info, None, recordings, identity, ["classify", "some.wav"])
