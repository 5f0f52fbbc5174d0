"""A streamed text must be spoken as the same text is in one piece, wherever its chunks end."""

import copy
import re
import string
from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest

from lt_tts import load
from lt_tts.serving.service import Speaker
from lt_tts.serving.text_stream import TextStream
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer

TEXTS = [
    "Dr. Smith paid $3.50 at 5 p.m. today. See No. 5, e.g. on example.com, etc. and so on. Bye!",
    "J. R. R. Tolkien left the U.S. in 1950. It was 21.5 °C. Wait... what? Yes.",
    '"Really?" she asked. "Yes." He left.\nA wrapped\nline ends here.\n\nA new paragraph',
    "# A title. With two parts\nSteps:\n\n1. Open it. Look inside\n2. Close it\n   1. Push. Then\n"
    "   2. Lock\n- One\n- Two. Three\n\n---\n\nDone. **Very bold. Still bold.** End.",
    "Run this:\n\n```python\nx = f(1). Skip\n\ny: List<int> = 2\n```\n\nThat is all. "
    "Use `a. B` now.",
    "See [the docs. All of them](https://a.example/b. c) and [this](https://a.example/b). Thanks.",
    "A table.\n\n| Name | Note |\n|---|---|\n| Al. Bo | One. Two |\n| Cy | Three |\n\nThe end.",
    "Title\n=====\n\n> A quote. It goes\n> on. <!-- Not. This --> Right. "
    "\U0001f600 Good. \U0001f600",
    'One. <break time="1.5s"/> Two.<break time="1s"/>\n\nThree <sub alias="Doctor. Who">DW</sub>. '
    'Say <prosody rate="slow">four. Five.</prosody> Six. <voice name="high">Seven. Eight.</voice>',
    '<speak version="1.0">First. <p>Second. Third.</p> '
    '<emphasis level="strong">Fourth. Fifth. Sixth.</emphasis> Seventh. </speak>',
]


def spell_out(sentence, speaker_id, controls, seed, in_pieces):
    """Stand in for the network, with one sample for each character of what it was asked."""
    description = f"[{sentence.text}|{speaker_id}|{controls['speed']}]"
    yield np.frombuffer(description.encode(), np.uint8).astype(np.float32) / 1024


def transcribe(blocks):
    """Return what `spell_out` was asked, with the number of samples in each pause."""
    samples = np.concatenate([np.zeros(0), *blocks]) * 1024
    spelled = samples.round().astype(np.uint8).tobytes().decode()
    return re.sub("\0+", lambda pause: f"({len(pause[0])})", spelled)


@pytest.fixture(scope="module")
def speaker(voices):
    voice = copy.copy(load(voices("conv_voice")))
    table = SymbolTable.from_tokens([string.ascii_lowercase + " .,!?'\"-:"])
    tokenizer = Tokenizer(language="en-us")
    voice.frontend = replace(voice.frontend, tokenizer=tokenizer, table=table, longest=300)
    voice._synthesizer.synthesize = spell_out
    return Speaker(voice, "low", None)


def speak_in_chunks(speaker, chunks):
    stream = TextStream(speaker)
    blocks = [block for chunk in chunks for block in stream.add(chunk)]
    return transcribe([*blocks, *stream.finish()])


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_chunks_are_spoken_as_the_whole_text_is(speaker, text):
    expected = transcribe(speaker.stream(text))
    cuts = sorted(np.random.default_rng(0).integers(len(text), size=len(text) // 5))
    random_chunks = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    for chunks in ([text], list(text), random_chunks):
        assert speak_in_chunks(speaker, chunks) == expected


@pytest.mark.parametrize(
    ("text", "sentence_count"),
    [
        ("The light is on. ", 1),
        ("Is it on? It is! And", 2),
        ("It is 21. Is ", 1),
        ("A heading\n\n", 1),
        ("- Milk\n- Eggs\n- Bre", 1),
        ("<speak>It is on. ", 1),
        ("Use `List<int>` here. ", 1),
        ("```c\nf(x);\n```\nIt is on. ", 1),
        ("The light is on.", 0),
        ("Ask Dr. ", 0),
        ("It is 21. ", 0),
        ('<prosody rate="slow">It is on. It ', 0),
    ],
)
def test_a_sentence_is_spoken_as_soon_as_it_is_known_to_be_complete(speaker, text, sentence_count):
    assert transcribe(TextStream(speaker).add(text)).count("[") == sentence_count


@pytest.mark.parametrize(
    ("text", "is_spoken"), [("Let me check.", True), ("Ask Dr.", False), ("It is 3.", False)]
)
def test_a_stalled_text_is_spoken_only_if_it_is_a_whole_sentence(speaker, text, is_spoken):
    stream = TextStream(speaker)
    assert transcribe(stream.add(text)) == ""
    assert bool(transcribe(stream.catch_up())) == is_spoken


def test_the_trials_of_a_text_without_an_end_do_not_grow_with_its_square(speaker):
    def characters_read(repeats):
        voice = Mock(wraps=speaker.voice, sample_rate=8000)
        stream = TextStream(replace(speaker, voice=voice))
        assert transcribe(stream.add("Ask Dr. Li and " * repeats)) == ""
        return sum(len(call.args[0]) for call in voice.read.call_args_list)

    assert characters_read(200) < 3 * characters_read(100)


def test_a_warning_is_logged_once_despite_the_trials(speaker, caplog):
    speak_in_chunks(speaker, list("Run it.\n\n```c\nf(x);\n```\n\nThen stop. Go on. "))
    assert caplog.text.count("block of code") == 1
