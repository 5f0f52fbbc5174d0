"""Finding the audio file that a row of a list refers to, and helpers for file names.

Paths of audio files are strings here, because a corpus can have millions and `Path` is slow.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES, find_files

#: The conventional names of the folder that contains a corpus's audio.
AUDIO_FOLDERS = ("wavs", "wav", "clips", "audio")

_MAX_NAME_LENGTH = 1024
# Text before a slash that matches this is not a folder. It has other cells, or is commented out.
_NOT_A_FOLDER = re.compile(r'[|\t,;"]|^#')

# Audio files, grouped by the `fold_name` of their stem.
_Index = dict[str, tuple[str, ...]]


def decode_file_name(name: str) -> str:
    """Return a name from the file system as a list would write it, whatever the locale is."""
    if name.isascii():
        return name
    raw = name.encode(errors="surrogateescape")
    try:
        return unicodedata.normalize("NFC", raw.decode())
    except UnicodeDecodeError:
        # Such names come from archives that were made on Windows. They become ids, and so decide
        # the split and the fingerprint that checkpoints store.
        return raw.decode("cp1252", errors="replace")


def strip_audio_suffix(name: str) -> str:
    """Remove the suffix of an audio format from a name. Any other suffix is kept."""
    stem, dot, suffix = name.rpartition(".")
    if stem and f"{dot}{suffix}".lower() in RECORDING_SUFFIXES:
        return stem
    return name


def file_stem(file: str) -> str:
    """Return the decoded name of an audio file, without its folder or suffix."""
    return strip_audio_suffix(decode_file_name(file.rpartition(os.sep)[2]))


def parent_name(file: str) -> str:
    """Return the folder part of a path, which is empty if the path has none."""
    return file.rpartition(os.sep)[0]


def normalize_path(path: Path) -> Path:
    """Return an absolute path without `..`. Links are kept, so that folders keep their names."""
    return Path(os.path.normpath(path.absolute()))


def fold_name(name: str) -> str:
    """Return a key for matching a name regardless of letter case and leading zeros.

    Windows ignores letter case, and spreadsheets drop the leading zeros of a number.
    """
    if name.isdecimal():
        return name.lstrip("0") or "0"
    return name.casefold()


class AudioFinder:
    """Resolves the names in a list to audio files.

    A name may omit the suffix or have another one, use backslashes, differ in letter case, or be a
    path from before the corpus was moved. The `find` methods return None unless they can identify
    exactly one recording.

    Args:
        root: The folder that contains the list.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._indexes: dict[Path, _Index] = {}
        self._indexes_by_prefix: dict[str, list[_Index]] = {}
        entries = {name.lower(): root / name for name in _list_folder(root)}
        self._search_folders = [entries[name] for name in AUDIO_FOLDERS if name in entries]
        self._search_folders.append(root)

    def find_nearby(self, name: str) -> str | None:
        """Find a file relative to the list's folder, or to one of its `AUDIO_FOLDERS`."""
        if not name or len(name) > _MAX_NAME_LENGTH:
            return None
        folder, slash, basename = name.replace("\\", "/").rpartition("/")
        prefix = folder + slash
        if prefix not in self._indexes_by_prefix:
            folders = self._resolve_folder(prefix)
            self._indexes_by_prefix[prefix] = [self._index_folder(path) for path in folders]
        for index in self._indexes_by_prefix[prefix]:
            file = _choose_file(_look_up(index, basename), basename)
            if file:
                return file
        return None

    def find_anywhere(self, name: str) -> str | None:
        """Find a file nearby, or else at any depth, preferring the best match of its folders."""
        file = self.find_nearby(name)
        if file or not name or len(name) > _MAX_NAME_LENGTH:
            return file
        *folders, basename = name.replace("\\", "/").split("/")
        if _NOT_A_FOLDER.search("/".join(folders)):
            return None

        files = _look_up(self._tree_index, basename)
        depths = [_count_matching_folders(folders, file) for file in files]
        if folders and not any(depths):
            # A file of the same name in another speaker's folder is a different recording.
            files = [file for file in files if self._is_audio_folder(Path(file).parent)]
        else:
            max_depth = max(depths, default=0)
            files = [file for file, depth in zip(files, depths, strict=True) if depth == max_depth]
        if len({Path(file).parent for file in files}) != 1:
            return None
        return _choose_file(files, basename)

    def find_for_cell(self, cell: str) -> str | None:
        """Find a file for a cell that may be ordinary text.

        The whole tree is walked only if the cell looks like a path, because that is slow.
        """
        if strip_audio_suffix(cell) != cell or "\\" in cell:
            return self.find_anywhere(cell)
        return self.find_nearby(cell)

    def list_candidates(self, name: str) -> list[str]:
        """Return the files in any folder whose stem matches that of `name`."""
        basename = name.replace("\\", "/").rpartition("/")[2]
        return _look_up(self._tree_index, basename)

    def indexed_recordings(self) -> Iterator[tuple[str, ...]]:
        """Yield the files of each recording, in all formats, in the folders searched so far."""
        for index in self._indexes.values():
            yield from index.values()

    def _is_audio_folder(self, folder: Path) -> bool:
        return folder in self._search_folders or folder.name.lower() in AUDIO_FOLDERS

    def _resolve_folder(self, prefix: str) -> list[Path]:
        """Return the existing folders that the folder part of a name could refer to."""
        # Unlike os.path, pathlib raises errors for an unknown ~user and for an overlong name.
        on_disk = os.fsdecode(prefix.encode(errors="replace"))
        folder = Path(os.path.expanduser(on_disk))  # noqa: PTH111
        nearby = list(filter(os.path.isdir, (base / folder for base in self._search_folders)))
        if nearby or folder.is_absolute():
            return list(dict.fromkeys(nearby))
        # Recipes keep their lists one or two levels down, with paths relative to the top.
        for base in (*self.root.absolute().parents[:2], Path()):
            if os.path.isdir(base / folder):  # noqa: PTH112
                return [base / folder]
        return []

    def _index_folder(self, folder: Path) -> _Index:
        if folder not in self._indexes:
            # macOS stores a file's metadata in a second file whose name starts with "._".
            self._indexes[folder] = _build_index(
                f"{folder}{os.sep}{name}"
                for name in sorted(_list_folder(folder))
                if not name.startswith("._") and strip_audio_suffix(name) != name
            )
        return self._indexes[folder]

    @cached_property
    def _tree_index(self) -> _Index:
        """Index all the audio under the root or, if it has none, in an audio folder beside it."""
        siblings = [self.root.absolute().parent / name for name in AUDIO_FOLDERS]
        for folder in (self.root, *siblings):
            index = _build_index(map(str, find_files(folder, RECORDING_SUFFIXES)))
            if index:
                return index
        return {}


def _list_folder(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


def _build_index(files: Iterable[str]) -> _Index:
    index: _Index = {}
    for file in files:
        key = fold_name(file_stem(file))
        index[key] = (*index.get(key, ()), file)
    return index


def _look_up(index: _Index, basename: str) -> list[str]:
    """Return the files whose stem matches `basename`, with or without its suffix."""
    files: list[str] = []
    for key in dict.fromkeys([fold_name(basename), fold_name(strip_audio_suffix(basename))]):
        files += index.get(key, ())
    return files


def _choose_file(files: list[str], basename: str) -> str | None:
    """Return the exact match, or else the least lossy format if all the files have one stem."""
    if len(files) < 2:
        return files[0] if files else None
    for file in files:
        if decode_file_name(Path(file).name) == basename:
            return file
    for stem in (basename, strip_audio_suffix(basename)):
        files = [file for file in files if file_stem(file) == stem] or files
    if len(set(map(file_stem, files))) > 1:
        return None
    return min(files, key=lambda file: RECORDING_SUFFIXES.index(Path(file).suffix.lower()))


def _count_matching_folders(listed_folders: list[str], file: str) -> int:
    """Count how many of the innermost folders of `file` match those that the list gives."""
    actual_folders = file.split(os.sep)[:-1]  # noqa: PTH206
    count = 0
    for listed, actual in zip(reversed(listed_folders), reversed(actual_folders), strict=False):
        if listed.casefold() != decode_file_name(actual).casefold():
            break
        count += 1
    return count
