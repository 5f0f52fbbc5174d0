"""Tests for the names and the languages of a mixture's corpora, and for training on one."""

import csv
import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import lt_tts
from lt_tts import UserError
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.models import find_model
from lt_tts.data.config import DataConfig
from lt_tts.data.language_choice import choose_languages
from lt_tts.data.mixture import name_corpora
from lt_tts.data.readers import read_corpus
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.data.voice_corpus import VoiceCorpus
from lt_tts.evaluation.selection import DataOptions, select_utterances
from lt_tts.serving.openai_route import build_app
from lt_tts.serving.service import Service
from lt_tts.text.locales import espeak_code
from lt_tts.text.phonemes import load_backend, to_phonemes
from tests.cli.commands import command, load_weights, metric
from tests.data.corpora import make_folder
from tests.data.test_languages import ENGLISH, FRENCH, GERMAN
from tests.engine.toys import assert_identical
from tests.recognition import train_recognition
from tests.speech import tone, write
from tests.vits import train_vits
from tests.vocoders import train_vocoder
from tests.voices import train_voice

BOTH = ["data.path=[english,german]", "run_dir=run"]
LANGUAGES = "data.text.language=[en-us,de]"


def write_corpus(name, speaker, texts, languages=None, pitch=100):
    """Write a corpus of tones, with a `locale` column if `languages` is given."""
    rows = ["id|speaker|text|locale" if languages else "id|speaker|text"]
    for number, text in enumerate(texts):
        write(Path(name, f"{name}{number}.wav"), tone(pitch + 7 * number, 1, 8000), 8000)
        cells = [f"{name}{number}", speaker, text, *(languages or [])[number : number + 1]]
        rows.append("|".join(cells))
    Path(name, "metadata.csv").write_text("\n".join(rows) + "\n")


def write_both():
    write_corpus("english", "anna", [f"It is {number}." for number in range(12)])
    write_corpus("german", "uwe", [f"Es ist {number}." for number in range(6)], pitch=300)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["data/en", "data/My German"], ["en", "My_German"]),
        (["en/train", "de/train", "other"], ["en-train", "de-train", "other"]),
        (["a/metadata.csv", "a/extra.csv"], ["a", "a-extra"]),
        (["en/*.tar", "de/part-{000..009}.tar"], ["en", "part"]),
        (["en/a*.tar", "en/a*.parquet"], ["a-1", "a-2"]),
    ],
)
def test_corpus_names_are_short_and_different(paths, names):
    make_folder("a", "metadata.csv", "extra.csv")
    assert name_corpora([Path(path) for path in paths]) == names


@pytest.mark.parametrize("settings", [{"weights": [1]}, {"text": {"language": ["de"] * 3}}])
def test_a_list_needs_one_entry_for_each_corpus(settings):
    with pytest.raises(UserError, match=r"one entry for each corpus.*a, b\. It has"):
        DataConfig(path=["a", "b"], **settings)


def test_readers_give_each_utterance_its_corpus_and_language():
    make_folder(
        "a", "1.wav", "2.wav", list__tsv="path\tsentence\tlocale\n1.wav\tHej\tsv-SE\n2.wav\tHi\t"
    )
    entry = {"audio_filepath": "3.wav", "text": "Hallo", "language": "German"}
    make_folder("b", "3.wav", metadata__jsonl=json.dumps(entry))
    utterances = read_corpus(Path("a/list.tsv"), Path("b")).utterances
    assert [(u.corpus, u.language) for u in utterances] == [(0, "sv-SE"), (0, None), (1, "German")]


def test_stated_languages_become_codes_that_espeak_has():
    codes = {
        **{"en": "en-us", "en_GB": "en-gb", "English": "en-us", "en-gb-scotland": "en-gb-scotland"},
        **{"de-DE": "de", "deu": "de", "sv-SE": "sv", "fr": "fr-fr", "nb-NO": "nb"},
        **{"pt-BR": "pt-br", "es-MX": "es-419", "zh-Hans-CN": "cmn", "zh-HK": "yue"},
    }
    assert {tag: espeak_code(tag) for tag in codes} == codes
    assert load_backend(espeak_code("es-MX")).language == "es-419"


def choose(groups, setting=None, base=None, **settings):
    """Return the language of each group: a corpus's position, a stated language and texts."""
    utterances = [
        [Utterance("", "", "", text, language=tag, corpus=corpus) for text in texts]
        for corpus, tag, texts in groups
    ]
    config = DataConfig(path=["a", "b"], text={"language": setting}, **settings)
    corpus = Corpus("", "", [utterance for group in utterances for utterance in group])
    choice = choose_languages(config, corpus, base or {})
    return [choice[group[0]] for group in utterances]


def test_the_setting_comes_before_the_column_and_the_column_before_a_guess():
    groups = [(0, "en", ENGLISH), (1, "de-DE", GERMAN), (1, None, GERMAN)]
    assert choose(groups) == ["en-us", "de", "de"]
    assert choose(groups, ["en-GB", None]) == ["en-gb", "de", "de"]
    assert choose(groups, base={"language": "en"}) == ["en", "de", "de"]
    assert choose([(0, None, ENGLISH), (1, "de", GERMAN)]) == ["en-us", "de"]
    assert choose([(0, "unknown", ENGLISH), (1, "de", GERMAN)]) == ["en-us", "de"]
    assert choose([(0, None, FRENCH), (1, "de", GERMAN)]) == ["und", "de"]
    assert choose([(0, None, ENGLISH), (1, None, GERMAN)]) == [None, None]


def test_one_code_for_a_corpus_that_states_several_is_rejected():
    groups = [(0, "nl", ["a"]), (0, "af", ["b"]), (1, "nl", ["c"])]
    with pytest.raises(UserError, match="a states the languages af, nl"):
        choose(groups, ["nl", "nl"])
    with pytest.raises(UserError, match="a, b states the languages af, nl"):
        choose(groups[1:], "nl")
    assert choose(groups[1:], ["nl", "nl"]) == ["nl"] * 2
    assert choose(groups, "nl", max_left_out=1) == ["nl"] * 3
    with pytest.raises(UserError, match="A clone speaks one language"):
        choose(groups, _is_clone=True)


def test_a_run_in_one_language_resumes_in_it_whatever_the_column_says():
    groups = [(0, "en", ENGLISH), (1, "de", GERMAN)]
    assert choose(groups, _resumed_text={"language": None}) == [None, None]


def test_languages_in_the_wrong_order_or_missing_are_rejected():
    write_corpus("english", "anna", ENGLISH)
    write_corpus("german", "uwe", GERMAN, pitch=400)
    for languages, message in [
        (["de", "en-us"], "english.*does not look like de"),
        (["en-us", None], "german.*states no language"),
    ]:
        text = {"language": languages, "phonemes": True}
        with pytest.raises(UserError, match=message):
            VoiceCorpus(DataConfig(path=["english", "german"], text=text), ModelInfo())


@pytest.mark.slow
def test_each_transcript_is_phonemized_in_its_own_language():
    texts = [f"Hotel {number}" for number in range(12)]
    write_corpus("mixed", "anna", texts, ["de", "fr", "de"] * 4)
    config = DataConfig(path="mixed", text={"phonemes": True}, validation_size=0)
    corpus = VoiceCorpus(config, ModelInfo())
    assert len(corpus.train) == 12
    for line in corpus.train:
        utterance = line.clip.utterance
        assert line.tokens == to_phonemes(utterance.text, utterance.language)
    assert corpus.frontend.speaker_languages == {"anna": "de"}


@pytest.mark.slow
def test_voice_speaks_each_language_and_refuses_others():
    write_both()
    settings = [*BOTH, "data.text.phonemes=true", "data.weights=[1,1]"]
    train_vits(*settings, LANGUAGES, "checkpoint.monitor=val/german/loss")
    assert metric("run", "val/german/generator_loss") != metric("run", "val/english/generator_loss")
    command("export", "run", "-o", "exported")
    assert (
        "Piper reads a voice in one" in command("export", "run", "-o", "p", "--piper", status=2).err
    )

    def read(*flags):
        return command("speak", "exported", "3", "--dry-run", "--phonemes", *flags).out.strip()

    english = "three\t\u03b8\u0279\u02c8i\u02d0"
    german = "3\td\u027e\u02c8a\u026a"
    assert read("--speaker", "anna") == read("--speaker", "uwe", "--language", "en") == english
    assert read("--speaker", "uwe") == read("--speaker", "anna", "--language", "de_DE") == german

    voice = lt_tts.load("run")
    assert voice.languages == ["en-us", "de"]
    sentences = voice.read('3 <voice name="uwe">3</voice>', "anna")
    assert [f"{item.text}\t{item.phonemes}" for item in sentences] == [english, german]
    own, same, other = (
        voice.speak("3", speaker="uwe", language=code).tolist() for code in (None, "de", "en-us")
    )
    assert own == same != other
    with pytest.raises(UserError, match=r"cannot speak 'fr'\. It was trained on en-us, de"):
        voice.speak("3", speaker="uwe", language="fr")

    speech = {"input": "3", "voice": "both/uwe", "response_format": "pcm"}
    app = build_app(Service({"both": voice}, 100, 1), None, [], is_loopback=False)
    with TestClient(app) as client:
        own, same, other, unknown = (
            client.post("/v1/audio/speech", json=speech | {"language": code})
            for code in (None, "de", "en", "fr")
        )
    assert own.content == same.content != other.content
    assert (other.status_code, unknown.status_code) == (200, 400)

    swapped = "data.text.language=[de,en-us]"
    assert "cannot change" in train_vits(*settings, swapped, status=2).err


@pytest.mark.slow
def test_recognizer_normalizes_each_language_and_scores_each_corpus_as_alone():
    write_both()
    Path("held_out.txt").write_text("english0\nenglish1\nenglish2\ngerman0\ngerman1\n")
    common = ["data.validation_ids=held_out.txt", "validate_at_start=true"]
    train_recognition("rnnt", *BOTH, LANGUAGES, "data.weights=[1,3]", *common)
    symbols = set(lt_tts.load("run").symbols)
    assert symbols.intersection("0123456789") == set("2345")
    assert symbols >= set("seven")

    selection = select_utterances({"run": find_model("run")}, DataOptions())
    assert [utterance.language for utterance in selection.utterances] == ["en-us"] * 3 + ["de"] * 2

    # With a learning rate of 0, a run on one corpus validates the first run's weights.
    frozen = ["init_from=run", "model.optimizer.lr=0", "trainer.max_steps=1", *common]
    train_recognition("rnnt", "data.path=german", "data.text.language=de", "run_dir=de", *frozen)
    for name in ("loss", "wer", "cer"):
        assert metric("de", f"val/{name}")[0] == metric("run", f"val/german/{name}")[2]


@pytest.mark.slow
def test_confusion_matrix_counts_each_test_utterance_once():
    write_both()
    Path("test.txt").write_text("english0\nenglish1\ngerman0\n")
    train_recognition("speaker_id", *BOTH, "data.test_ids=test.txt")
    with Path("run/test/classes.csv").open() as file:
        rows = list(csv.reader(file))
    assert [(row[0], row[-1]) for row in rows[1:3]] == [("anna", "2"), ("uwe", "1")]
    assert metric("run", "test/german/accuracy")[2] in (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "model", "name"),
    [
        (train_vocoder, "melgan", "generator_loss"),
        (train_voice, "conv_voice", "loss"),
        (train_recognition, "speaker_id", "accuracy"),
    ],
)
def test_weighted_run_resumes_exactly_and_keeps_its_weights(train, model, name):
    write_both()
    settings = ["data.path=[english,german]", "data.weights=[1,3]", "data.batch_size=4"]
    settings.append("++model.update.schedule.length=6" if model != "melgan" else "seed=0")
    out = train(model, *settings, "run_dir=whole", "trainer.max_steps=6").out
    assert ["german", "5", "75.0%", "2.40"] in [line.split() for line in out.splitlines()]
    assert out.count("val/english/") == out.count("val/german/") == out.count("step 6: ") == 1
    train(model, *settings, "run_dir=run", "trainer.max_steps=3")
    train(model, *settings, "run_dir=run", "trainer.max_steps=6")
    (whole,), (resumed,) = (Path(run).glob("*/step-00000006*.ckpt") for run in ("whole", "run"))
    assert_identical(load_weights(resumed), load_weights(whole))
    for corpus in ("english", "german"):
        assert (
            metric("run", f"val/{corpus}/{name}")[6] == metric("whole", f"val/{corpus}/{name}")[6]
        )

    err = train(model, *settings[:1], "run_dir=run", status=2).err
    assert "data.weights: [1, 3] -> null" in err
