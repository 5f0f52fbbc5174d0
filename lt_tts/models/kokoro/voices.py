"""Kokoro's published voices, and the files that hold a voice's style vectors."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lt_tts.artifacts import export
from lt_tts.errors import UserError, require_path, suggest_choice
from lt_tts.models.kokoro import hub
from lt_tts.models.kokoro.frontend import MAX_PHONEMES
from lt_tts.models.kokoro.mean_voices import read_mean_voices

STYLE_SIZE = 256

_PUBLISHED = """
    af_alloy af_aoede af_bella af_heart af_jessica af_kore af_nicole af_nova af_river af_sarah
    af_sky am_adam am_echo am_eric am_fenrir am_liam am_michael am_onyx am_puck am_santa bf_alice
    bf_emma bf_isabella bf_lily bm_daniel bm_fable bm_george bm_lewis ef_dora em_alex em_santa
    ff_siwis hf_alpha hf_beta hm_omega hm_psi if_sara im_nicola jf_alpha jf_gongitsune jf_nezumi
    jf_tebukuro jm_kumo pf_dora pm_alex pm_santa zf_xiaobei zf_xiaoni zf_xiaoxiao zf_xiaoyi
    zm_yunjian zm_yunxi zm_yunxia zm_yunyang
"""
#: The names of the published voices. The first letter gives the language, and the second the sex.
PUBLISHED_VOICES = tuple(_PUBLISHED.split())

_LANGUAGE_BY_LETTER = {
    "a": "en-us",
    "b": "en-gb",
    "e": "es",
    "f": "fr-fr",
    "h": "hi",
    "i": "it",
    "j": "ja",
    "p": "pt-br",
    "z": "cmn",
}
_SUFFIXES = (".bin", ".pt", ".npy", ".npz")
# A voice has one vector or one for each phoneme count. Older files have one or two to spare.
_ROW_COUNTS = (1, 510, 511, 512)
_MAX_FILE_BYTES = 200_000_000
# The published vectors are below 3 in magnitude, and the bytes of another file seldom are.
_MAX_VALUE = 100


def is_voice_file(path: Path) -> bool:
    """Return whether a file has the name, or else the exact size, of a published voice."""
    if path.suffix not in _SUFFIXES or not path.is_file():
        return False
    has_published_size = path.stat().st_size == 4 * MAX_PHONEMES * STYLE_SIZE
    return path.stem in PUBLISHED_VOICES or (path.suffix == ".bin" and has_published_size)


def short_name(voice: str) -> str:
    """Return a voice's name without its folder and suffix."""
    path = Path(voice)
    return path.stem if path.suffix in _SUFFIXES else path.name


def native_language(voice: str) -> str | None:
    """Return the language that a name such as `bf_emma` stands for, or None for another name."""
    match = re.match("([a-z])[fm]_", short_name(voice))
    return _LANGUAGE_BY_LETTER.get(match[1]) if match else None


def read_styles(voice: str, weights: Path | None = None) -> Tensor:
    """Return a voice's style vectors, of shape (510, 256) or (1, 256).

    Args:
        voice: A published name, a file, or `FILE/NAME` for one voice in an archive of several.
        weights: Local weights, if any. A name is looked up beside them before it is downloaded.
    """
    if re.search(r"[./\\]", voice):
        path = Path(voice).expanduser()
        if path.parent.is_file():
            return _read_file(path.parent, path.name)
        require_path("voice", path)
        return _read_file(path)

    local_voices = _list_voices_beside(weights) if weights else {}
    if voice in local_voices:
        return _read_file(local_voices[voice], voice)
    if voice in read_mean_voices():
        return read_mean_voices()[voice].clone()
    if voice not in PUBLISHED_VOICES:
        advice = _suggest_voice(voice, sorted({*PUBLISHED_VOICES, *local_voices}))
        raise UserError(f"Kokoro has no voice called {voice!r}. {advice}")
    return _read_file(hub.download_voice(voice))


def blend_styles(styles: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    """Return the weighted sum of voices. A single vector counts for every phoneme count."""
    weighted = [share * style for style, share in zip(styles, shares, strict=True)]
    return sum(weighted[1:], weighted[0])


def _suggest_voice(name: str, known: Sequence[str]) -> str:
    if "," in name:
        return f"Write a blend as kokoro:{name.replace(',', '+')}."
    # People leave out the prefix, or remember the wrong one.
    given_name = name.lower().rpartition("_")[2]
    matches = [voice for voice in known if voice.rpartition("_")[2] == given_name]
    if matches:
        return f"Did you mean {' or '.join(matches)}?"
    return suggest_choice(name.lower(), known)


def _list_voices_beside(weights: Path) -> dict[str, Path]:
    """Return the file of each voice in the layouts of the Hub's repositories and of kokoro-onnx."""
    folder = weights.absolute().parent
    voices = {}
    for path in sorted([*folder.parent.glob("voices/*"), *folder.glob("voices/*")]):
        if path.suffix in _SUFFIXES:
            voices[path.stem] = path
    for path in sorted(folder.glob("voices*.*")):
        voices |= dict.fromkeys(_list_archive(path), path)
    return voices


def _list_archive(path: Path) -> list[str]:
    """Return the names of the arrays in a NumPy archive, or none for any other file."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return []
    return [name.removesuffix(".npy") for name in names if name.endswith(".npy")]


def _read_file(path: Path, name: str | None = None) -> Tensor:
    """Read and check a voice. `name` chooses among those of an archive."""
    if path.suffix not in _SUFFIXES or path.is_dir() or path.stat().st_size > _MAX_FILE_BYTES:
        raise UserError(
            f"{path} is not a Kokoro voice, which is a small .bin, .pt, .npy or .npz file. Give "
            "weights after a voice, as in kokoro:af_heart@model.onnx, and a run or an export "
            "without `kokoro:`."
        )
    if exported := export.find_export_of(path):
        raise UserError(
            f"{path} belongs to the weights that it was exported with. Give {exported} as the "
            "MODEL, without `kokoro:`."
        )
    try:
        values = _read_values(path, name)
    except UserError:
        raise
    except Exception as error:  # NumPy, torch and zipfile report damage in many ways.
        raise _not_a_voice_error(path, "it is cut short, damaged, or holds other data") from error

    has_known_shape = values.ndim <= 1 or values.shape[-1] == STYLE_SIZE
    if not has_known_shape or values.numel() / STYLE_SIZE not in _ROW_COUNTS:
        raise _not_a_voice_error(
            path, f"its shape is {tuple(values.shape)}, not ({MAX_PHONEMES}, {STYLE_SIZE})"
        )
    styles = values.reshape(-1, STYLE_SIZE)[:MAX_PHONEMES].float()
    # The comparison is negated so that NaN fails it too.
    if not styles.abs().max() < _MAX_VALUE:
        raise _not_a_voice_error(path, "it holds NaN or huge values")
    if not styles.any(dim=1).all():
        raise _not_a_voice_error(path, "it holds a vector of zeros, which gives only noise")
    return styles


def _read_values(path: Path, name: str | None) -> Tensor:
    # kokoro-onnx's voices-v1.0.bin is a NumPy archive, whatever its suffix says.
    if names := _list_archive(path):
        if name is None and len(names) > 1:
            raise UserError(
                f"{path} holds {len(names)} voices. Name one, as in kokoro:{path}/{names[0]}."
            )
        if name is not None and name not in names:
            raise UserError(f"{path} has no voice called {name!r}. {_suggest_voice(name, names)}")
        with np.load(path) as archive:
            return torch.tensor(archive[name or names[0]])
    if name not in (None, path.stem):
        raise _not_a_voice_error(path, f"it is not an archive with a voice called {name!r}")
    if path.suffix == ".pt":
        return torch.load(path, map_location="cpu", weights_only=True).detach()
    if path.suffix == ".bin":
        return torch.tensor(np.frombuffer(path.read_bytes(), "<f4"))
    return torch.tensor(np.load(path))


def _not_a_voice_error(path: Path, reason: str) -> UserError:
    return UserError(
        f"{path} is not a Kokoro voice: {reason}. Delete it, and download or copy it again; in a "
        "git clone, run `git lfs pull`."
    )
