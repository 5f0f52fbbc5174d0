"""Finding and measuring the audio files that a manifest names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lt_tts.audio.embedded import checksum_source
from lt_tts.audio.files import UnusableAudio
from lt_tts.data.cache.store import digest
from lt_tts.data.readers.finder import normalize_path
from lt_tts.data.shards.decoding import Header, read_header
from lt_tts.data.shards.samples import Location, Part, stamp_file
from lt_tts.files import write_text

# The cuts of a larger file may be spread over many parts, so what is found about it is saved.
_MAX_UNSAVED_BYTES = 1 << 22
_MAX_FOLDERS_UP = 3


class LooseFiles:
    """The audio files of one part. Each is read only once.

    Args:
        part: The part, which is made to watch the files.
        manifest: The file that names them.
        folder: The cache folder for what is found about large files.
    """

    def __init__(self, part: Part, manifest: Path, folder: Path) -> None:
        self._part = part
        self._manifest = manifest
        self._folder = folder
        self._found: dict[str, tuple[Header, Location]] = {}

    def inspect(self, name: str) -> tuple[Header, Location]:
        """Return the format and the location of a file, or raise `UnusableAudio`."""
        if name not in self._found:
            path = self._find(name)
            header, checksum = self._measure(path, self._part.watch(path))
            location = Location(str(path), checksum=checksum, is_plain=header.is_plain)
            self._found[name] = header, location
        header, location = self._found[name]
        return header, replace(location, details={})

    def _find(self, name: str) -> Path:
        for candidate in self._list_candidates(Path(name)):
            if stamp_file(candidate):
                return normalize_path(candidate)
        # The part is built again once the file is in any of these places.
        for candidate in self._list_candidates(Path(name)):
            self._part.watch(candidate)
        raise UnusableAudio(Path(name), "is missing. Put the recording there, or fix its path.")

    def _list_candidates(self, path: Path) -> Iterator[Path]:
        """Yield the places where a file may be, the likeliest first."""
        folder = self._manifest.parent
        if not path.is_absolute():
            # Its writer worked in some folder above the manifest, or in this one.
            for parent in (folder, *folder.parents[:_MAX_FOLDERS_UP]):
                yield parent / path
        yield path
        # A corpus that was moved, along with its manifest, still has the old paths.
        for start in range(1, max(2, len(path.parts) - 1)):
            yield folder.joinpath(*path.parts[start:])

    def _measure(self, path: Path, stamp: int) -> tuple[Header, int]:
        saved = self._folder / f"{digest(str(path), stamp)}.file"
        is_large = path.stat().st_size > _MAX_UNSAVED_BYTES
        if is_large:
            with suppress(FileNotFoundError, ValueError):
                rate, frames, channels, is_plain, checksum = map(int, saved.read_text().split())
                return Header(rate, frames, channels, bool(is_plain)), checksum
        header = read_header(path)
        checksum = checksum_source(path)
        if is_large:
            write_text(saved, " ".join(str(int(value)) for value in (*header, checksum)))
        return header, checksum
