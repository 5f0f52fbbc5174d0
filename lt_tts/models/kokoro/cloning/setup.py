"""The spec of the `kokoro_cloning` task, which chooses the base voice and aligns the corpus."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from lt_tts.artifacts.checkpoint import HEADER, extract_weights
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import find_network_class
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.data.readers import require_one_speaker
from lt_tts.data.split_choice import MIN_CLONE_VALIDATION_SIZE
from lt_tts.data.voice_corpus import Line, VoiceCorpus, measure_source_rate, take_first_seconds
from lt_tts.errors import RunChanged, UserError, format_list
from lt_tts.models.kokoro.cloning.analysis import RecordingAnalyzer
from lt_tts.models.kokoro.cloning.data import CloningData
from lt_tts.models.kokoro.cloning.preparation import align_corpus
from lt_tts.models.kokoro.cloning.task import CloningSettings, CloningTask
from lt_tts.models.kokoro.frontend import KokoroFrontend
from lt_tts.models.kokoro.generator import SAMPLE_RATE
from lt_tts.models.kokoro.importer import KOKORO_MEL
from lt_tts.models.kokoro.mean_voices import read_mean_voices
from lt_tts.models.kokoro.names import SCHEME
from lt_tts.models.kokoro.network import Kokoro
from lt_tts.models.kokoro.phonemes import resolve_language
from lt_tts.models.kokoro.voices import native_language
from lt_tts.runtime import keep_freed_memory
from lt_tts.tasks.initial_weights import load_initial_weights
from lt_tts.tasks.spec import TaskRequest, TaskSetup
from lt_tts.tasks.speech_scores import SpeechScores

# The speaker's pitch, noise and bandwidth are measured on this many recordings.
_MEASURED_CLIPS = 40
# Resamplers and microphones fade out before half of the sample rate.
_USABLE_BAND = 0.46
# A speaker whose median pitch is above this starts from the women's mean voice.
_HIGH_VOICE_HZ = 150
# A published voice has a style for each length. A clone starts from that of a usual sentence.
_STYLE_ROW = 50
# Validation makes audio, so it takes time that training could use.
_MAX_VALIDATION_SECONDS = 40

log = logging.getLogger(__name__)


def set_up(request: TaskRequest) -> TaskSetup:
    """Prepare to fine-tune Kokoro on the corpus's speaker."""
    request = replace(request, is_clone=True)
    settings = request.settings(CloningSettings)
    corpus = _prepare_corpus(request)
    measured_lines = corpus.train[:_MEASURED_CLIPS]
    if not request.initial and not request.resumed:
        request = replace(request, initial=_choose_base_voice(corpus, measured_lines))
    network = _build_network(request, settings)
    analyzer = RecordingAnalyzer.for_recordings(
        corpus.recordings.audio[line.clip] for line in measured_lines
    )

    if request.initial:
        _load_base_voice(network, request.initial, request.init_strict)
    module = CloningTask.from_request(request, network)
    if request.resumed:
        module.durations = _read_durations(request.resumed, corpus)
    else:
        _align(module, corpus, analyzer, settings, request)
    module.speech_scores = SpeechScores.from_request(request, corpus)

    data = CloningData(corpus, analyzer, module.durations, request.corpus, request.seed)
    base_model = request.base_model
    return TaskSetup(
        module=module,
        data=data,
        info=replace(
            corpus.info(request.networks),
            imported_from=base_model.imported_from,
            licence_at=base_model.licence_at,
        ),
        sample_batch=data.named_samples(request.samples),
        recordings=corpus.recordings,
        identity=corpus.identity(),
        usage=corpus.usage(),
    )


def _prepare_corpus(request: TaskRequest) -> VoiceCorpus:
    """Read the corpus with the settings of the base voice, or with Kokoro's if none is given."""
    request.require_initial("voice")
    inherited = request.base_model
    if request.initial and inherited.networks[inherited.role].get("name") != "kokoro":
        raise UserError(
            f"init_from: {request.initial.path} is not a Kokoro voice. Leave init_from out, or "
            "give one such as kokoro:af_heart. For a Piper voice, use experiment=clone."
        )
    if not inherited.text:
        language = request.corpus.get_corpus_language(0) or "en-us"
        text = KokoroFrontend.for_language(language).to_header()
        inherited = ModelInfo(mel=KOKORO_MEL, text=text)

    corpus = VoiceCorpus(request.corpus, inherited, KokoroFrontend)
    request.check_corpus(corpus.recordings, corpus.identity(), corpus.info({}))
    if corpus.recordings.mel != inherited.mel:
        raise UserError("Kokoro has its own sample rate and frames. Leave data.mel out.")
    require_one_speaker(corpus.speakers)
    return corpus


def _choose_base_voice(corpus: VoiceCorpus, lines: Sequence[Line]) -> ModelFile:
    """Return the mean of the published voices that have the speaker's language and sex."""
    pitch = np.concatenate([corpus.features[line.clip][1] for line in lines])
    if not pitch.any():
        raise UserError("The recordings have no voiced speech. Check data.path, and play a few.")
    median_pitch = float(np.median(pitch[pitch > 0]))
    sex = "f" if median_pitch > _HIGH_VOICE_HZ else "m"
    language = resolve_language(corpus.frontend.tokenizer.language or "en-us")
    names = [name for name in read_mean_voices() if name[1] == sex]
    # Kokoro has no French man, for example, so one starts from the first, which is American.
    name = next((name for name in names if native_language(name) == language), None)
    model = f"{SCHEME}{name}" if name else f"{SCHEME}{names[0]}@{language}"
    log.info("The speaker's pitch is %.0f Hz, so the clone starts from %s.", median_pitch, model)
    return find_model(model)


def _build_network(request: TaskRequest, settings: CloningSettings) -> Kokoro:
    """Build a network with the sizes of its base, and with one style vector."""
    network_class = find_network_class("model.network", settings.network, trust=True)
    if not issubclass(network_class, Kokoro):
        raise UserError(f"model.network: {network_class.__name__} is not a Kokoro.")
    base = request.base_model
    sizes = {
        key: value
        for key, value in base.networks[base.role].items()
        if key != "name" and key not in settings.network
    }
    sizes["style_rows"] = 1
    return request.network("network", **sizes)


def _load_base_voice(network: Kokoro, base: ModelFile, strict: bool) -> None:
    if base.info.licence_at:
        log.info("The license of %s is stated in %s", base.info.imported_from, base.info.licence_at)
    weights = extract_weights(base.checkpoint, base.info.role, prefer_average=True)
    row = min(_STYLE_ROW, len(weights["styles"]) - 1)
    weights["styles"] = weights["styles"][row : row + 1]
    for name, tensor in network.state_dict().items():
        if name.startswith("equalizer."):
            weights.setdefault(name, tensor)
    state_dict = {f"network.{name}": tensor for name, tensor in weights.items()}
    source = ModelFile(base.path, {HEADER: base.header, "state_dict": state_dict})
    load_initial_weights({"network": network}, source, {}, strict)
    network.generator.fix_source_style(network.styles.chunk(2, dim=1)[0])


def _align(
    module: CloningTask,
    corpus: VoiceCorpus,
    analyzer: RecordingAnalyzer,
    settings: CloningSettings,
    request: TaskRequest,
) -> None:
    """Give the module the durations of the corpus, and the statistics that its losses need."""
    train = take_first_seconds(corpus.train, 60 * settings.max_minutes, SAMPLE_RATE)
    if len(train) < len(corpus.train):
        log.info(
            "The clone learns from %g minutes of the corpus (model.max_minutes).",
            settings.max_minutes,
        )
    validation: Sequence[Line] = corpus.validation
    if request.corpus.validation_size is None and request.corpus.validation_ids is None:
        count = len(take_first_seconds(validation, _MAX_VALIDATION_SECONDS, SAMPLE_RATE))
        validation = validation[: max(count, MIN_CLONE_VALIDATION_SIZE)]
    source_rate = measure_source_rate(line.clip.utterance for line in train[:_MEASURED_CLIPS])
    band = round(_USABLE_BAND * min(source_rate, SAMPLE_RATE))

    log.info("Aligning the recordings with their texts.")
    if request.device.type == "cpu":
        keep_freed_memory()
    network = module.network.to(request.device)
    held_out = [*validation, *corpus.test]
    aligned = align_corpus(network, corpus, train, held_out, analyzer, band, settings.check_texts)
    network.cpu()
    module.durations = aligned.durations
    module.spectral_losses.fit(band, analyzer.noise, aligned.recordings, aligned.base_speech)


def _read_durations(resumed: ModelFile, corpus: VoiceCorpus) -> dict[str, Tensor]:
    """Return a checkpoint's durations, after checking that they still fit the phonemes."""
    durations = resumed.checkpoint["durations"]
    changed = []
    for line in (*corpus.train, *corpus.validation, *corpus.test):
        name = line.clip.utterance.id
        if name in durations and len(durations[name]) != len(line.tokens) + 2:
            changed.append(name)
    if changed:
        raise RunChanged(resumed.path, f"  the phonemes of {format_list(changed)}")
    return durations
