"""Tests of reading SSML's tags in plain text and Markdown."""

# ruff: noqa: RUF001

import random
import re
from xml.etree import ElementTree

import pytest

from lt_tts import UserError
from lt_tts.models.kokoro.frontend import KokoroFrontend
from lt_tts.text.ssml import is_inside_markup
from tests.text.test_frontend import frontend

READER = frontend()


def directions(text, markdown=False):
    """Return the text, the break, the voice and the rate of each passage."""
    passages = READER.split(text, markdown)
    return [(part.text, part.break_seconds, part.voice, part.rate) for part in passages]


@pytest.mark.parametrize("markdown", [False, True])
@pytest.mark.parametrize(
    ("tag", "seconds"),
    [
        ('<break time="2s"/>', 2),
        ("<break time='250ms' />", 0.25),
        ("<BREAK TIME=1.5s/>", 1.5),
        ("<break time=“.5 s”>", 0.5),
        ('<break\n  time="1s"></break>', 1),
        ('<break time="1s"/> <break time="2s"/>', 3),
        ('<break strength="none"/>', 0),
        ("<break/>", 0.4),
    ],
)
def test_break_as_people_type_it(tag, seconds, markdown, caplog):
    expected = [("One", None, None, 1), ("two.", seconds, None, 1)]
    assert directions(f"One {tag} two.", markdown) == expected
    assert not caplog.text


@pytest.mark.parametrize(
    ("value", "rate"), [("slow", 0.8), ("150%", 1.5), ("+25%", 1.25), ("-50%", 0.5), ("2", 2)]
)
def test_rate(value, rate):
    assert directions(f'<prosody rate="{value}">Go</prosody>!') == [("Go!", None, None, rate)]


def test_elements_span_markdown_blocks():
    text = '<voice name="ann">\n\n# Title\n\n- **One** [two](https://example.org)\n</voice>\n\nEnd'
    assert [(text, voice) for text, _, voice, _ in directions(text, markdown=True)] == [
        ("Title.", "ann"),
        ("One two", "ann"),
        ("End", None),
    ]


def test_tags_in_markdown_code_do_not_direct():
    text = 'Write `<voice name="x">` here.\n\n```xml\n<break time="soon"/>\n```\n\nH<sub>2</sub>O'
    assert {direction[1:] for direction in directions(text, markdown=True)} == {(None, None, 1)}
    assert directions(text, markdown=True)[0][0] == 'Write <voice name="x"> here.'


def test_random_documents_agree_with_an_xml_parser():
    rng = random.Random(0)
    words = iter(f"w{number}" for number in range(10**6))

    def write(depth):
        parts = []
        for _ in range(rng.randint(1, 4)):
            kind = rng.choice(
                ["word", "word", "voice", "prosody", "emphasis", "p"][: 2 + depth * 4]
            )
            attributes = {
                "voice": f' name="v{rng.randint(0, 3)}"',
                "prosody": f' rate="{rng.choice([50, 200])}%"',
            }.get(kind, "")
            element = f"<{kind}{attributes}>{{}}</{kind}>"
            parts.append(next(words) if kind == "word" else element.format(write(depth - 1)))
            parts.append(rng.choice([" ", ". ", "\n", "\n\n"]))
        return "".join(parts)

    def walk(element, voice, rate):
        voice = element.get("name", voice)
        rate *= float(element.get("rate", "100%")[:-1]) / 100
        yield from ((word, voice, rate) for word in re.findall(r"w\d+", element.text or ""))
        for child in element:
            yield from walk(child, voice, rate)
            yield from ((word, voice, rate) for word in re.findall(r"w\d+", child.tail or ""))

    for number in range(100):
        document = f"<speak>{write(3)}</speak>"
        actual = [
            (word, voice, rate)
            for text, _, voice, rate in directions(document, markdown=number % 2 == 1)
            for word in re.findall(r"w\d+", text)
        ]
        assert actual == list(walk(ElementTree.fromstring(document), None, 1)), document


def test_whole_ssml_document(caplog):
    document = (
        '<?xml version="1.0"?>\n<speak version="1.1" xml:lang="en-US"><!-- A note. -->\n'
        '<p><s>Tom &amp; <sub alias="Doctor Who">DW</sub></s><s>ran</s></p><p>far</p></speak>'
    )
    assert [(part.text, part.written, part.pause) for part in READER.split(document)][1:] == [
        ("ran", "ran", 0.2),
        ("far", "far", 0.7),
    ]
    first = READER.split(document)[0]
    assert (first.text, first.written) == ("Tom & Doctor Who", "Tom & DW")
    assert not caplog.text


def test_a_sentence_has_no_pause_where_only_its_rate_changes():
    text = 'It is <prosody rate="slow">very</prosody> old. <prosody rate="fast">Run.</prosody>'
    pauses = [(sentence.text, sentence.pause) for sentence in READER.read(text)]
    assert pauses == [("It is", 0), ("very", 0), ("old.", 0), ("Run.", 0.2)]


@pytest.mark.parametrize(
    ("text", "spoken", "warning"),
    [
        ("A <emphasis>big</emphasis> dog", "A big dog", "<emphasis> is not supported"),
        ('A <say-as interpret-as="x">b</say-as> c', "A b c", "<say-as> is not supported"),
        ('A<brake time="1s"/>b', "A b", "<brake> is not supported"),
        ("Press <Enter> now", "Press <Enter> now", "<Enter> is not taken as a tag"),
        ("Use the <voice> tag", "Use the <voice> tag", "read as text"),
        ('<prosody pitch="high">Hi</prosody>', "Hi", "pitch attribute"),
        ('<prosody rate="slow">Hi', "Hi", "has no </prosody>"),
        ("Hi</voice>", "Hi", "closes nothing"),
    ],
)
def test_other_tags_are_reported_and_keep_their_words(text, spoken, warning, caplog):
    assert [passage.text for passage in READER.split(text)] == [spoken]
    assert warning in caplog.text


@pytest.mark.parametrize("text", ["Dear <your name>, hi", "If a < b and c > d", "I <3 you"])
def test_angle_brackets_that_are_no_tag_stay(text, caplog):
    assert [passage.text for passage in READER.split(text)] == [text]
    assert not caplog.text


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ('<break time="2"/>', "on line 3: Give the time with its unit"),
        ('<break time="61s"/>', "may last 60 seconds"),
        ('<break time="40s"/> ... <break time="40s"/>', "may last 60 seconds"),
        ('<break strength="long"/>', "x-strong"),
        ('<break time="2s/>', "is malformed"),
        ('<prosody rate="quick">', "Give a rate"),
        ('<prosody rate="-100%">', "Give a rate"),
        ("<voice>a</voice>", "needs a value for name"),
        ('<voice name="">', "needs a value for name"),
        ('<voice name="ann"/>', "has no text"),
        ('<phoneme ph="a">', "Put </phoneme> after its word"),
        ('<phoneme alphabet="x-sampa" ph="a">a</phoneme>', "Only IPA"),
        ('<phoneme ph="a">a</phoneme>', "does not convert words to phonemes"),
    ],
)
def test_invalid_tag_is_an_error(tag, message):
    with pytest.raises(UserError, match=message):
        list(READER.read(f"One.\n\nTwo {tag} three."))


def test_phoneme_changes_one_word_in_the_voices_own_symbols():
    reader = KokoroFrontend.for_language("en-us")
    text = 'A tomato, a <phoneme alphabet="ipa" ph="təˈmɑː.toʊ">tomato</phoneme>, a tomato.'
    [sentence] = reader.read(text)
    first, marked, last = (word.strip(",.") for word in sentence.phonemes.split()[1::2])
    assert marked == "təmˈɑtO"
    assert first == last != marked
    assert sentence.passage.written == "A tomato, a tomato, a tomato."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One. <bre", True),
        ('One. <break time="1.', True),
        ('<voice name="a">One. Two.', True),
        ('<voice name="a">One.</voice> Two.', False),
        ('One. <break time="1s"/> Two.', False),
        ("So 1 < 2. Next", False),
    ],
)
def test_streamed_text_is_inside_markup(text, expected):
    assert is_inside_markup(text) == expected
