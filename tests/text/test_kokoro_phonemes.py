"""Tests of Kokoro's text frontend. tests/peers compares it with misaki at length."""

# ruff: noqa: RUF001

import pytest

from lt_tts.errors import UserError
from lt_tts.models.kokoro.frontend import KokoroFrontend, KokoroTable, KokoroTokenizer
from lt_tts.models.kokoro.phonemes import LANGUAGES


def read(text, language="en-us", **lexicon):
    """Return the phonemes of each sentence."""
    frontend = KokoroFrontend.for_language(language).with_lexicon(lexicon)
    return ["".join(sentence.encoded.symbols[1:-1]) for sentence in frontend.read(text)]


def test_a_sentence_has_id_0_at_both_ends():
    assert KokoroTable().encode("hˈI.").ids == [0, 50, 156, 25, 4, 0]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("It was in the house for a day.", "en-us", "ˌɪt wʌz ɪn ðə hˈWs fɔɹ ɐ dˈA."),
        ("Go to the end to eat", "en-us", "ɡˌO tə ði ˈɛnd tʊ ˈit"),
        ("IT IS A GIFT FOR US", "en-us", "ˌɪt ɪz ɐ ɡˈɪft fɔɹ ˌʌs"),
        ("it used to be used to cut", "en-us", "ɪt jˈust tə bi jˈuzd tə kˈʌt"),
        ("This is this.", "en-us", "ðˌɪs ɪz ðˈɪs."),
        ("a little butter", "en-us", "ɐ lˈɪTᵊl bˈʌTəɹ"),
        ("the last boat is here", "en-gb", "ðə lˈɑːst bˈQt ɪz hˈɪə"),
        ("to record the record", "en-us", "tə ɹəkˈɔɹd ðə ɹˈɛkəɹd"),
        ("Plan A is a plan", "en-us", "plˈæn ˈA ɪz ɐ plˈæn"),
        ('a "red" (old) one...', "en-us", "ɐ “ɹˈɛd” (ˈOld) wˈʌn…"),
        ("¿Qué?", "es", "kˈe?"),
        ("妈麻马骂", "zh", "ma→ ma↗ ma↓ ma↘"),
        ("他说：“熊。”", "cmn", "tʰa→ ʂwo→: “ɕjʊ↗ŋ.”"),
        ("ko ɲiʨi", "phonemes", "ko ɲiʨi"),
    ],
)
def test_phonemes_follow_misakis_conventions(text, language, expected):
    assert read(text, language) == [expected]


def test_chinese_years_and_percentages_are_read_in_chinese():
    assert read("2024年的15%", "cmn")[0].replace(" ", "") == (
        read("二零二四年的百分之15", "cmn")[0].replace(" ", "")
    )


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_letter_and_digit_has_symbols(language, caplog):
    assert read("The quick bd, dp jumps: over 1234567890 lazy wax fig!", language)
    assert not caplog.records


@pytest.mark.parametrize("ipa", ["/ˈneɪ.θən/", "/'neɪθən/", "/nˈAθən/"])
def test_a_lexicon_takes_ipa_or_kokoros_symbols(ipa):
    assert read('To a Nate, "Nate\'s" hat.', nate=ipa) == ["tʊ ɐ nˈAθən, “nˈAθənz” hˈæt."]


def test_a_lexicon_works_in_other_languages():
    assert read("la Chiara", "es", chiara="/tʃˈaɾa/")[0].endswith(" ʧˈaɾa")


def test_a_phoneme_that_kokoro_lacks_is_reported(caplog):
    assert read("tsk", tsk="/aǃa/") == ["aa"]
    assert "RETROFLEX CLICK" in caplog.text
    with pytest.raises(UserError, match="symbols that Kokoro does not have"):
        KokoroFrontend.build_table(KokoroTokenizer(), {"a", "ǃ"}, None)


def test_a_sentence_of_too_many_phonemes_is_split_at_a_comma():
    clause = " ".join(["777777"] * 5)
    [spoken_clause] = read(clause, "es")
    assert 255 < len(spoken_clause) < 510
    assert read(f"{clause}, {clause}", "es") == [f"{spoken_clause},", spoken_clause]


def test_long_written_phonemes_are_split_between_words():
    pieces = read("abi " * 300, "phonemes")
    assert max(map(len, pieces)) <= 510
    assert " ".join(pieces).split() == ["abi"] * 300


def test_a_word_of_too_many_phonemes_is_refused():
    with pytest.raises(UserError, match="more than the 510 phonemes"):
        read("a word", word=f"/{'a' * 511}/")


@pytest.mark.parametrize(("language", "message"), [("de", "Use one of en-us"), ("ja", "kanji")])
def test_an_unsupported_language_is_refused(language, message):
    with pytest.raises(UserError, match=message):
        KokoroTokenizer(language=language)
