"""Choosing the published voice to start from: in the corpus's accent, and near its pitch."""

import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import locale_of
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.files import Sound, UnusableAudio
from lt_tts.audio.mel_config import for_synthesis
from lt_tts.audio.pitch import track_pitch
from lt_tts.audio.scanning import read_span
from lt_tts.data.config import DataConfig
from lt_tts.data.held_out import read_test_ids
from lt_tts.data.leaks import own_test_ids
from lt_tts.data.readers import read_corpus
from lt_tts.data.transcripts import required_texts
from lt_tts.data.utterance import Utterance, sample_of
from lt_tts.errors import UserError
from lt_tts.inference.loading import from_checkpoint
from lt_tts.models.vits.piper import hub
from lt_tts.models.vits.piper.importer import read_voice
from lt_tts.text.english import is_english
from lt_tts.text.locales import family_of, named_region, region_of

# A woman and a man for each accent. The first key that begins the language code applies.
_ENGLISH = {
    "en-gb-scotland": ("en_GB-alba-medium", "en_GB-alan-medium"),
    "en-gb": ("en_GB-cori-high", "en_GB-alan-medium"),
    "en": ("en_US-ljspeech-medium", "en_US-john-medium"),
}
_MOST_CANDIDATES, _CLIPS_HEARD, _SECONDS_HEARD = 4, 12, 15
_LATIN_AMERICA = "419"

log = logging.getLogger(__name__)


def choose_base(config: DataConfig) -> ModelFile:
    corpus = read_corpus(
        *config.corpus_paths, columns=config.columns, speaker_folders=config.speaker_folders
    )
    texts = required_texts(corpus, "a voice")
    language = (config.text or {}).get("language")
    if language is None and is_english(sample_of(texts)):
        language = "en"
    if language is None:
        raise UserError(
            "The transcripts do not look like English. Set data.text.language, such as de, or name "
            "a voice to start from, such as init_from=piper:de_DE-thorsten-medium."
        )
    language = str(language).lower().replace("_", "-")
    utterances = _without_test_set(config, corpus.utterances)
    heard = utterances[:: 1 + len(utterances) // _CLIPS_HEARD]
    text = " ".join(islice((each.text for each in utterances if each.text), 3))[:200]
    wanted, pitches, errors = _median_hertz(_sounds(heard)), {}, []
    for name in _candidates(language):
        try:
            found = read_voice(hub.download(name)[0])
            voice = from_checkpoint(found, "cpu", trust=False)
            audio = voice.speak(text or texts[0][:200], speaker=voice.speakers[0])
            pitches[name] = _median_hertz([Sound(audio, voice.sample_rate)])
        except UserError as error:
            errors.append(error)
    if not pitches:
        raise errors[0]
    for reason in errors:
        log.warning("A voice could not be tried: %s", reason)
    name = min(pitches, key=lambda each: abs(math.log(pitches[each] / wanted)))
    log.info(
        "Starting from piper:%s, whose pitch (%.0f Hz) is nearest to the corpus's (%.0f Hz). "
        "init_from chooses another.",
        *(name, pitches[name], wanted),
    )
    return find_model(hub.SCHEME + name)


def language_to_read(asked: str, base: ModelInfo, can_learn: bool) -> str:
    """The espeak-ng code for a run that starts from `base`, a voice that reads phonemes.

    Each accent has other phonemes, and a voice misreads those that it was not trained on. So the
    base keeps its own, unless `asked` names another accent than the one it speaks.

    Args:
        asked: `data.text.language`.
        base: The voice that the run starts from or continues.
        can_learn: Whether the run trains the text encoder. If not, no accent can be learned.
    """
    trained = base.text["language"]
    if family_of(asked) != family_of(trained):
        return asked
    wanted, spoken = named_region(asked), locale_of(base)
    if can_learn and wanted and named_region(spoken) and not _is_of_region(spoken, wanted):
        return asked
    if asked != trained:
        log.info("The base voice was trained on the phonemes of %s, and keeps them.", trained)
    return trained


def _without_test_set(config: DataConfig, utterances: Sequence[Utterance]) -> Sequence[Utterance]:
    test_list, _ = config.held_out_lists
    test_ids = read_test_ids(test_list, utterances) or own_test_ids(config.corpus_paths, utterances)
    return [each for each in utterances if each.id not in test_ids] or utterances


def _candidates(language: str) -> Sequence[str]:
    """Voices of the language's accent or, only if there are none, of its other accents."""
    family, region = family_of(language), region_of(language)
    names = _english_voices(language) if family == "en" else _published_voices(language)
    if region is None:
        return names[:_MOST_CANDIDATES]
    same_accent = [name for name in names if _is_of_region(name, region)]
    if not same_accent and family == "es":  # such as es-co
        same_accent = [name for name in names if _is_of_region(name, _LATIN_AMERICA)]
    if not same_accent:
        log.warning("Piper has no voice with the accent of %s, so another is used.", language)
    return (same_accent or names)[:_MOST_CANDIDATES]


def _english_voices(language: str) -> Sequence[str]:
    return next(names for accent, names in _ENGLISH.items() if language.startswith(accent))


def _published_voices(language: str) -> Sequence[str]:
    """Those of all its accents, the most suitable first."""
    family = family_of(language)
    voices = {n: v for n, v in hub.catalogue().items() if v["language"]["family"] == family}
    if not voices:
        raise UserError(
            f"Piper has no voice in the language {language}. Train model=vits_finetune with one of "
            "a related language in init_from, or train from nothing with experiment=cpu_voice or "
            "model=vits_medium."
        )

    def drawbacks(name: str) -> tuple[bool, bool, str]:
        return voices[name]["quality"] != "medium", voices[name]["num_speakers"] > 1, name

    return sorted(voices, key=drawbacks)


def _is_of_region(name: str, region: str) -> bool:
    own = region_of(name.partition("-")[0])
    return own != "ES" if region == _LATIN_AMERICA else own == region


def _sounds(utterances: Iterable[Utterance]) -> Iterable[Sound]:
    for utterance in utterances:
        with suppress(UnusableAudio):  # the corpus's own check reports it
            yield read_span(utterance.audio, utterance.span)


def _median_hertz(sounds: Iterable[Sound]) -> float:
    voiced = []
    for sound in sounds:
        mel, samples = for_synthesis(sound.rate), sound.samples[: _SECONDS_HEARD * sound.rate]
        if frames := mel.frames_in(len(samples)):
            hertz = track_pitch(samples, mel, frames)
            voiced += list(hertz[hertz > 0])
    return float(np.median(voiced)) if voiced else 150.0
