"""A report as one HTML file that needs nothing else, and runs no script."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from html import escape
from importlib.resources import files
from pathlib import Path

import numpy as np
import soundfile
import torch

from lt_tts import pictures
from lt_tts.audio import MelTransform
from lt_tts.audio.files import resample
from lt_tts.audio.mel_config import for_listening
from lt_tts.errors import UserError
from lt_tts.evaluation.report import Report, Score, Scored
from lt_tts.evaluation.takes import RECORDINGS, Sound, Take
from lt_tts.files import replacing
from lt_tts.metrics.confusion import COLUMNS, Confusion

_OPENING = '<!doctype html>\n<meta name="generator" content="lt-tts evaluate">\n'
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_RANGE_NATS = 9.0  # of a spectrogram's colours
_LONGEST_SECONDS = 60  # of a player
_PLAYABLE_RATES = range(8000, 96_001)


def require_free(path: Path) -> None:
    """An earlier page may be replaced, but nothing else."""
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise UserError("-o must name an .html file, such as evaluation.html.")
    if path.exists():
        with path.open("rb") as file:
            if not _OPENING.encode().startswith(file.read(len(_OPENING))):
                raise UserError(f"{path} is not from `lt-tts evaluate`. Choose another -o.")


def write_page(path: Path, report: Report) -> None:
    with replacing(path) as file:
        for part in _page(report):
            file.write(part.encode(errors="backslashreplace"))


def _page(report: Report) -> Iterator[str]:
    title = escape(", ".join(name for name in report.scores if name != RECORDINGS))
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    yield (
        f'{_OPENING}<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>\n{style}</style>\n<h1>Scores</h1>\n"
        f"<p>{escape(report.summary)}</p>\n{_scores(report)}\n"
        f'<p class="faint">{escape(report.method)} Ranges are 95% intervals over utterances.</p>\n'
    )
    if report.cautions:
        items = "".join(f"<li>{escape(caution)}</li>" for caution in report.cautions)
        yield f'<ul class="cautions">{items}</ul>\n'
    for name, confusion in report.confusions.items():
        yield _classes(name, confusion)
    played = [each for each in report.scored if each.takes[RECORDINGS].sound]
    if played:
        yield "<h2>Utterances, the worst first</h2>\n"
        yield from map(_utterance, played)
    if rest := report.scored[len(played) :]:
        yield f"<h2>The other {len(rest)}</h2>\n{_listed(rest)}\n"


def _scores(report: Report) -> str:
    def cell(score: Score | None) -> str:
        return f"<b>{score.shown()}</b> <small>{score.shown_interval()}</small>" if score else ""

    rows = ([name, *(cell(s.get(name)) for s in report.scores.values())] for name in report.names)
    return _table(["", *report.scores], rows)


def _classes(name: str, confusion: Confusion) -> str:
    rows = (
        [escape(label), *(f"{share:.3f}" for share in shares), str(count)]
        for label, *shares, count in confusion.rows()
    )
    classes, counts = confusion.matrix()
    picture = _data("image/png", pictures.encode(pictures.confusion(classes, counts.numpy())))
    return (
        f'<h2>The classes of {escape(name)}</h2>\n<div class="classes">{_table(COLUMNS, rows)}'
        f'<img alt="confusion matrix" src="{picture}"></div>\n'
    )


def _utterance(scored: Scored) -> str:
    utterance, sounds = scored.utterance, [t.sound for t in scored.takes.values() if t.sound]
    longest = min(_LONGEST_SECONDS, max(sound.seconds for sound in sounds))
    rate = min(max(sound.rate for sound in sounds), 24_000)
    loudest = float(_log_mel(sounds[0], rate).max())  # the recording's, for one colour scale
    parts = []
    for name, take in scored.takes.items():
        parts.append(f"<div><h4>{'Recording' if name == RECORDINGS else escape(name)}</h4>")
        if take.sound:
            parts.append(_player(take.sound) + _spectrogram(take.sound, rate, loudest, longest))
        parts.append(f'<p dir="auto">{_heard(take)}</p><p class="faint">{_figures(take)}</p></div>')
    speaker = f" <small>{escape(utterance.speaker)}</small>" if utterance.speaker else ""
    return (
        f"<article><h3>{escape(utterance.id)}{speaker}</h3>"
        f'<p dir="auto">{escape(utterance.text or "")}</p>'
        f'<div class="takes">{"".join(parts)}</div></article>\n'
    )


def _listed(rest: Sequence[Scored]) -> str:
    def cell(take: Take) -> str:
        return f'{_heard(take)} <span class="faint">{_figures(take)}</span>'

    names = [name for name, take in rest[0].takes.items() if take.tallies]
    rows = (
        [
            escape(each.utterance.id),
            escape(each.utterance.text or ""),
            *(cell(each.takes[name]) for name in names),
        ]
        for each in rest
    )
    return _table(["id", "text", *names], rows)


def _heard(take: Take) -> str:
    """Wrong words are marked, and dropped ones struck through."""
    if take.heard is None or take.expected is None:
        return ""
    expected, heard, parts = take.expected.split(), take.heard.split(), []
    changes = SequenceMatcher(None, expected, heard, autojunk=False).get_opcodes()
    for change, start, end, heard_start, heard_end in changes:
        words = expected[start:end] if change == "delete" else heard[heard_start:heard_end]
        tag = {"equal": "span", "delete": "del"}.get(change, "mark")
        parts.append(f"<{tag}>{escape(' '.join(words))}</{tag}>")
    return " ".join(parts)


def _figures(take: Take) -> str:
    scores = (Score(name, total / count) for name, (total, count) in take.tallies.items() if count)
    return " · ".join(f"{score.name}&nbsp;{score.shown()}" for score in scores)


def _player(sound: Sound) -> str:
    """FLAC, since a lossy format would add faults of its own."""
    rate = sound.rate if sound.rate in _PLAYABLE_RATES else 48_000
    encoded = io.BytesIO()
    soundfile.write(encoded, _playable(sound, rate).clip(-1, 1), rate, "PCM_16", format="FLAC")
    source = _data("audio/flac", encoded.getvalue())
    return f'<audio controls preload="metadata" src="{source}"></audio>'


def _spectrogram(sound: Sound, rate: int, loudest: float, longest: float) -> str:
    from matplotlib import colormaps

    levels = (1 + (_log_mel(sound, rate)[::-1] - loudest) / _RANGE_NATS).clip(0, 1)
    picture = colormaps["magma"](levels, bytes=True)[..., :3].copy()
    share = min(1.0, sound.seconds / longest)  # one time scale for all of an utterance's
    source = _data("image/jpeg", pictures.encode(picture, "jpeg"))
    return f'<img alt="spectrogram" style="width:{share:.1%}" src="{source}">'


def _log_mel(sound: Sound, rate: int) -> np.ndarray:
    """Over the whole band, and fine enough in frequency to show harmonics."""
    rate = max(rate, _PLAYABLE_RATES.start)
    usual = for_listening(rate)
    config = replace(
        usual, n_fft=4 * usual.n_fft, win_length=2 * usual.win_length, n_mels=144, f_max=rate // 2
    )
    return MelTransform(config).covering(torch.tensor(_playable(sound, rate))).numpy()


def _playable(sound: Sound, rate: int) -> np.ndarray:
    samples = np.nan_to_num(sound.samples[: _LONGEST_SECONDS * sound.rate], posinf=1, neginf=-1)
    return resample(samples, sound.rate, rate)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells of `rows` are HTML already."""
    head = "".join(f"<th>{escape(column)}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return f"<table>\n<tr>{head}</tr>\n{body}</table>"


def _data(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
