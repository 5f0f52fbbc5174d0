"""Finding the audio file that a row names, however it spells the name."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES, find_files

AUDIO_FOLDERS = ("wavs", "wav", "clips", "audio")

_LONGEST_NAME = 1024
_NOT_ONLY_FOLDERS = re.compile(r'[|\t,;"]|^#')  # but other cells too, or a row made a remark

Index = dict[str, tuple[str, ...]]  # the files with each loose stem


def as_text(name: str) -> str:
    """A file's name as a list would hold it, in any locale."""
    if name.isascii():
        return name
    raw = name.encode(errors="surrogateescape")
    try:
        return unicodedata.normalize("NFC", raw.decode())
    except UnicodeDecodeError:  # unpacked from an archive that Windows made
        return raw.decode("cp1252", errors="replace")


def without_audio_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in RECORDING_SUFFIXES else name


def stem_of(file: str) -> str:
    return without_audio_suffix(as_text(file.rpartition(os.sep)[2]))


def loose(name: str) -> str:
    """Windows ignores letter case, and a spreadsheet drops a number's leading zeros."""
    return name.lstrip("0") or "0" if name.isdecimal() else name.casefold()


class AudioFinder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._indexes: dict[Path, Index] = {}
        self._by_written_folder: dict[str, list[Index]] = {}
        try:
            inside = {path.lower(): root / path for path in os.listdir(root)}  # noqa: PTH208
        except OSError:
            inside = {}
        self._homes = [*(inside[name] for name in AUDIO_FOLDERS if name in inside), root]

    def nearby(self, name: str) -> str | None:
        """Where the name leads from the list's folder, or from a usual folder in that."""
        if not name or len(name) > _LONGEST_NAME:
            return None
        folder, slash, base = name.replace("\\", "/").rpartition("/")
        if (indexes := self._by_written_folder.get(folder + slash)) is None:
            indexes = [self._index(each) for each in self._folders_called(folder + slash)]
            self._by_written_folder[folder + slash] = indexes
        for index in indexes:
            if found := _choose(_candidates(index, base), base):
                return found
        return None

    def anywhere(self, name: str) -> str | None:
        """Also at any depth, or under the folders that a corpus had before it was moved."""
        if (found := self.nearby(name)) or not name or len(name) > _LONGEST_NAME:
            return found
        *folders, base = name.replace("\\", "/").split("/")
        if _NOT_ONLY_FOLDERS.search("/".join(folders)):
            return None
        files = _candidates(self._tree, base)
        depths = [_shared_depth(folders, file) for file in files]
        if folders and not any(depths):
            # A namesake in another speaker's folder is another recording.
            files = [f for f in files if self._is_home(Path(f).parent)]
        else:
            files = [f for f, depth in zip(files, depths, strict=True) if depth == max(depths)]
        return _choose(files, base) if len({Path(f).parent for f in files}) == 1 else None

    def quickly(self, cell: str) -> str | None:
        """For any cell: one that may well be text should not set off a walk of the whole folder."""
        is_a_path = without_audio_suffix(cell) != cell or "\\" in cell
        return self.anywhere(cell) if is_a_path else self.nearby(cell)

    def namesakes(self, name: str) -> list[str]:
        return _candidates(self._tree, name.replace("\\", "/").rpartition("/")[2])

    def files_seen(self) -> Iterator[tuple[str, ...]]:
        """The audio in the folders looked into so far; each recording's formats together."""
        return (files for index in self._indexes.values() for files in index.values())

    def _is_home(self, folder: Path) -> bool:
        return folder in self._homes or folder.name.lower() in AUDIO_FOLDERS

    def _folders_called(self, written: str) -> list[Path]:
        on_disk = os.fsdecode(written.encode(errors="replace"))
        folder = Path(os.path.expanduser(on_disk))  # noqa: PTH111 (Path's raises on a strange user)
        near = [home / folder for home in self._homes if os.path.isdir(home / folder)]  # noqa: PTH112
        if near or folder.is_absolute():
            return list(dict.fromkeys(near))
        # Recipes keep their lists a level or two down, and name files from the top.
        tops = [*self.root.absolute().parents[:2], Path()]
        return [top / folder for top in tops if os.path.isdir(top / folder)][:1]  # noqa: PTH112

    def _index(self, folder: Path) -> Index:
        if folder not in self._indexes:
            try:
                names = sorted(os.listdir(folder))  # noqa: PTH208
            except OSError:
                names = []
            audio = (n for n in names if not n.startswith("._") and without_audio_suffix(n) != n)
            self._indexes[folder] = _indexed(f"{folder}{os.sep}{name}" for name in audio)
        return self._indexes[folder]

    @cached_property
    def _tree(self) -> Index:
        beside = (self.root.absolute().parent / name for name in AUDIO_FOLDERS)
        for top in (self.root, *beside):
            if index := _indexed(map(str, find_files(top, RECORDING_SUFFIXES))):
                return index
        return {}


def _indexed(files: Iterable[str]) -> Index:
    index: Index = {}
    for file in files:
        key = loose(stem_of(file))
        index[key] = (*index.get(key, ()), file)
    return index


def _candidates(index: Index, base: str) -> list[str]:
    keys = dict.fromkeys((loose(base), loose(without_audio_suffix(base))))
    return [file for key in keys for file in index.get(key, ())]


def _choose(files: list[str], base: str) -> str | None:
    """The very name, or else the least lossy file of that stem, if the stem is not in doubt."""
    if len(files) < 2:
        return files[0] if files else None
    for file in files:
        if as_text(Path(file).name) == base:
            return file
    for stem in (base, without_audio_suffix(base)):
        files = [file for file in files if stem_of(file) == stem] or files
    if len(set(map(stem_of, files))) > 1:
        return None
    return min(files, key=lambda file: RECORDING_SUFFIXES.index(Path(file).suffix.lower()))


def _shared_depth(written: list[str], file: str) -> int:
    pairs = zip(reversed(written), reversed(file.split(os.sep)[:-1]), strict=False)  # noqa: PTH206
    same = [ours.casefold() == as_text(theirs).casefold() for ours, theirs in pairs]
    return [*same, False].index(False)
