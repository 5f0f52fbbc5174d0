"""Choose the published Piper voice to start from, by the corpus's accent and pitch."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import voice_locale
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.files import Sound, UnusableAudio
from lt_tts.audio.mel_config import synthesis_mel_config
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.config import DataConfig
from lt_tts.data.parts.corpus import LazyCorpus, open_corpus
from lt_tts.data.shards import read_utterance
from lt_tts.data.split import read_test_ids
from lt_tts.data.transcripts import require_texts
from lt_tts.data.utterance import Utterance, sample_texts
from lt_tts.errors import UserError
from lt_tts.inference.loading import build_model
from lt_tts.models.vits.piper import hub
from lt_tts.models.vits.piper.importer import read_voice
from lt_tts.text.english import is_english
from lt_tts.text.locales import explicit_region, language_family, language_region, match_language

# A female and a male voice for each accent. The first key that is a prefix of the code applies.
_ENGLISH_VOICES = {
    "en-gb-scotland": ("en_GB-alba-medium", "en_GB-alan-medium"),
    "en-gb": ("en_GB-cori-high", "en_GB-alan-medium"),
    "en": ("en_US-ljspeech-medium", "en_US-john-medium"),
}
# The UN M49 region code of Latin America, as in es-419.
_LATIN_AMERICA = "419"
_MAX_CANDIDATES = 4

# The corpus's pitch is measured on about this many clips, and on so many seconds of each.
_PITCH_CLIPS = 12
_PITCH_SECONDS = 15
# This stands in for the median pitch of audio that has no voiced frames.
_FALLBACK_PITCH_HZ = 150.0
# Each candidate reads at most this much of the transcripts, so that its pitch can be measured.
_TRIAL_CHARACTERS = 200

log = logging.getLogger(__name__)


def choose_base_voice(config: DataConfig) -> ModelFile:
    """Download the candidates for the corpus's language, and return the one nearest in pitch."""
    corpus = open_corpus(config.source)
    texts = require_texts(corpus.sample(), "a voice")
    language = config.language_of(corpus.utterances[0]) or _detect_language(texts)
    utterances = _exclude_test_set(config, corpus)
    stride = 1 + len(utterances) // _PITCH_CLIPS
    corpus_pitch = _measure_median_pitch(_read_recordings(utterances[::stride]))
    transcripts = (utterance.text for utterance in utterances if utterance.text)
    trial_text = (" ".join(islice(transcripts, 3)) or texts[0])[:_TRIAL_CHARACTERS]

    pitches = {}
    errors = []
    for name in _list_candidates(language):
        try:
            pitches[name] = _measure_voice_pitch(name, trial_text)
        except UserError as error:
            errors.append(error)
    if not pitches:
        raise errors[0]
    for reason in errors:
        log.warning("A voice could not be tried: %s", reason)

    nearest = min(pitches, key=lambda name: abs(math.log(pitches[name] / corpus_pitch)))
    log.info(
        "Starting from piper:%s, whose pitch (%.0f Hz) is nearest to the corpus's (%.0f Hz). "
        "Set init_from to choose another.",
        nearest,
        pitches[nearest],
        corpus_pitch,
    )
    return find_model(hub.SCHEME + nearest)


def choose_phoneme_language(requested: str, base: ModelInfo, trains_encoder: bool) -> str:
    """Return the espeak-ng language code for a run whose base voice reads phonemes.

    Each accent has different phonemes, and a voice mispronounces those that it was not trained on.
    The base therefore keeps its own code, unless another language is requested, or another accent
    than the one that it speaks.

    Args:
        requested: The value of `data.text.language`.
        base: The voice that the run starts from or resumes.
        trains_encoder: Whether the run trains the text encoder. If not, it cannot learn an accent.
    """
    # A base with several languages is compared by the one that is closest to the request.
    base_language = match_language(requested, base.text.get("languages", ()))
    base_language = base_language or base.text["language"]
    if language_family(requested) != language_family(base_language):
        return requested

    requested_region = explicit_region(requested)
    base_locale = voice_locale(replace(base, text={"language": base_language}))
    accents_are_known = requested_region and explicit_region(base_locale)
    if trains_encoder and accents_are_known and not _is_in_region(base_locale, requested_region):
        return requested
    if requested != base_language:
        log.info("The base voice was trained on the phonemes of %s, and keeps them.", base_language)
    return base_language


def _detect_language(texts: Sequence[str]) -> str:
    if is_english(sample_texts(texts)):
        return "en"
    raise UserError(
        "The transcripts do not look like English. Set data.text.language, such as de, or name "
        "a voice to start from, such as init_from=piper:de_DE-thorsten-medium."
    )


def _exclude_test_set(config: DataConfig, corpus: LazyCorpus) -> Sequence[Utterance]:
    """Return the utterances outside the test set, which must not influence the choice."""
    test_list, _ = config.held_out_lists
    utterances = corpus.utterances
    test_ids = read_test_ids(test_list, utterances)
    if not test_ids:
        test_ids = corpus.find_own_test_ids(config.corpus_paths)
    remaining = utterances.take(~utterances.has_value("id", test_ids))
    return remaining or utterances


def _list_candidates(language: str) -> Sequence[str]:
    """Return voices with the language's accent or, only if there are none, with other accents."""
    family = language_family(language)
    region = language_region(language)
    names = _list_english_voices(language) if family == "en" else _list_published_voices(language)
    if region is None:
        return names[:_MAX_CANDIDATES]

    same_accent = [name for name in names if _is_in_region(name, region)]
    if not same_accent and family == "es":
        # For a country without a voice, such as in es-co, any Latin American voice will do.
        same_accent = [name for name in names if _is_in_region(name, _LATIN_AMERICA)]
    if not same_accent:
        log.warning("Piper has no voice with the accent of %s, so another is used.", language)
    return (same_accent or names)[:_MAX_CANDIDATES]


def _list_english_voices(language: str) -> Sequence[str]:
    return next(names for accent, names in _ENGLISH_VOICES.items() if language.startswith(accent))


def _list_published_voices(language: str) -> Sequence[str]:
    """Return the voices of all of a language's accents: medium quality and one speaker first."""
    family = language_family(language)
    voices = {
        name: entry
        for name, entry in hub.catalogue().items()
        if entry["language"]["family"] == family
    }
    if not voices:
        raise UserError(
            f"Piper has no voice in the language {language}. Train model=vits_finetune with one of "
            "a related language in init_from, or train from scratch with experiment=cpu_voice or "
            "model=vits_medium."
        )

    def sort_key(name: str) -> tuple[bool, bool, str]:
        return voices[name]["quality"] != "medium", voices[name]["num_speakers"] > 1, name

    return sorted(voices, key=sort_key)


def _is_in_region(name: str, region: str | None) -> bool:
    """Return whether a locale, or a voice name that starts with one, belongs to `region`."""
    voice_region = language_region(name.partition("-")[0])
    if region == _LATIN_AMERICA:
        return voice_region != "ES"
    return voice_region == region


def _read_recordings(utterances: Iterable[Utterance]) -> Iterator[Sound]:
    for utterance in utterances:
        # Unusable files are reported later, when the corpus is prepared.
        with suppress(UnusableAudio):
            yield read_utterance(utterance)


def _measure_voice_pitch(name: str, text: str) -> float:
    """Download a published voice, and return its median pitch when it reads `text`."""
    model = read_voice(hub.download(name)[0])
    voice = build_model(model, "cpu", trust=False)
    audio = voice.speak(text, speaker=voice.speakers[0])
    return _measure_median_pitch([Sound(audio, voice.sample_rate)])


def _measure_median_pitch(sounds: Iterable[Sound]) -> float:
    voiced_pitches = []
    for sound in sounds:
        mel = synthesis_mel_config(sound.rate)
        samples = sound.samples[: _PITCH_SECONDS * sound.rate]
        n_frames = mel.frames_in(len(samples))
        if n_frames:
            pitch = track_pitch(samples, mel, n_frames)
            voiced_pitches += list(pitch[pitch > 0])
    return float(np.median(voiced_pitches)) if voiced_pitches else _FALLBACK_PITCH_HZ
