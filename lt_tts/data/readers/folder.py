"""Reading audio that no list describes.

This covers folders of audio alone, audio with transcript files beside it, and the layouts of
LibriTTS, LibriSpeech and VCTK.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from lt_tts.audio.files import AUDIO_SUFFIXES
from lt_tts.data.readers.combine import make_ids_unique
from lt_tts.data.readers.finder import decode_file_name, file_stem, parent_name, strip_audio_suffix
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError
from lt_tts.text.lines import read_lines

TRANSCRIPT_SUFFIXES = (".txt", ".lab")

_LIBRITTS_SUFFIXES = (".normalized.txt", ".original.txt")
LIBRITTS_NAME = re.compile(r"(?P<speaker>\d+)_\d+_\d+_\d+")
_LIBRISPEECH_NAME = re.compile(r"(?P<chapter>(?P<speaker>\d+)-\d+)-\d+")
_VCTK_NAME = re.compile(r"(?P<id>(?P<speaker>[ps]\d+)_\d{3})(?:_mic[12])?")

_AUDIO_ONLY_LAYOUT = "a folder of audio"
_SIDECAR_LAYOUT = "audio with transcripts beside it"


def read_folder(root: Path, recordings: Iterable[str], transcripts: Iterable[str]) -> Corpus:
    """Pair audio files with their transcript files.

    Args:
        root: The folder that contains all the files, at any depth.
        recordings: The paths of the audio files.
        transcripts: The paths of the files that may be transcripts.
    """
    reader = _FolderReader(root, transcripts)
    utterances = [reader.read_utterance(file) for file in _drop_redundant_files(list(recordings))]
    layout = " and ".join(sorted(reader.layouts)) or _AUDIO_ONLY_LAYOUT
    problems = [*reader.problems, *reader.find_transcripts_without_audio()]
    return Corpus(str(root), layout, make_ids_unique(utterances), problems)


def _drop_redundant_files(files: list[str]) -> list[str]:
    """Drop VCTK's second microphone, and originals that were converted to a standard format."""
    standard_stems = {
        strip_audio_suffix(file) for file in files if file.lower().endswith(AUDIO_SUFFIXES)
    }

    def is_redundant(file: str) -> bool:
        stem = strip_audio_suffix(file)
        if stem.endswith("_mic2") and _VCTK_NAME.fullmatch(file_stem(file)):
            return stem.removesuffix("_mic2") + "_mic1" in standard_stems
        return stem in standard_stems and not file.lower().endswith(AUDIO_SUFFIXES)

    return [file for file in files if not is_redundant(file)]


class _FolderReader:
    """Finds each recording's transcript, and keeps track of the transcripts that were used."""

    def __init__(self, root: Path, transcripts: Iterable[str]) -> None:
        self.layouts: set[str] = set()
        self.problems: list[Problem] = []
        self._root = root
        self._transcripts = {decode_file_name(file).casefold(): file for file in transcripts}
        self._used_transcripts: set[str] = set()
        # For each LibriSpeech chapter file, the line number and text of each id not yet used.
        self._chapters: dict[str, dict[str, tuple[int, str]]] = {}

    def read_utterance(self, file: str) -> Utterance:
        path = Path(file)
        utterance_id = file_stem(file)
        where = self._relative_name(file)
        stem = strip_audio_suffix(file)
        libritts_files = [stem + suffix for suffix in _LIBRITTS_SUFFIXES]
        candidates = [
            *libritts_files,
            *(stem + suffix for suffix in TRANSCRIPT_SUFFIXES),
            f"{file}.txt",
            str(path.parent.parent / "txt" / f"{path.stem}.txt"),
        ]

        layout = _SIDECAR_LAYOUT
        speaker = None
        libritts = LIBRITTS_NAME.fullmatch(utterance_id)
        vctk = _VCTK_NAME.fullmatch(utterance_id)
        librispeech = _LIBRISPEECH_NAME.fullmatch(utterance_id)
        chapter = None
        if libritts and self._find_transcript(libritts_files):
            layout = "LibriTTS"
            speaker = libritts["speaker"]
        elif vctk and path.parent.name == vctk["speaker"]:
            layout = "VCTK"
            speaker = vctk["speaker"]
            utterance_id = vctk["id"]
            text_folder = path.parent.parent.parent / "txt" / speaker
            candidates.append(str(text_folder / f"{utterance_id}.txt"))
        elif librispeech:
            chapter = self._find_transcript([f"{path.parent / librispeech['chapter']}.trans.txt"])
            if chapter:
                layout = "LibriSpeech"
                speaker = librispeech["speaker"]

        try:
            if chapter:
                text: str | None = self._pop_chapter_line(chapter, utterance_id)
            else:
                text = self._read_transcript(candidates)
        except UserError as error:
            # The utterance stays, because a vocoder can still use its audio.
            message = f"its transcript is skipped: {error}"
            self.problems.append(Problem(where, message, left_out=False))
            text = ""
        if speaker or text is not None:
            self.layouts.add(layout)
        return Utterance(utterance_id, file, where, text, speaker and sys.intern(speaker))

    def find_transcripts_without_audio(self) -> Iterator[Problem]:
        """Yield a problem for each transcript that no recording has used.

        To exclude files such as a README, a transcript must have a digit in its name and be in a
        folder with transcripts that were used.
        """
        message = "the audio file of this transcript is missing. Add it, or remove the transcript."
        for chapter, lines in self._chapters.items():
            for line_number, _ in lines.values():
                yield Problem(f"{self._relative_name(chapter)}:{line_number}", message)

        used_folders = set(map(parent_name, self._used_transcripts))
        unused = {}
        for file in self._transcripts.values():
            folder, _, name = file.rpartition(os.sep)
            if file in self._used_transcripts or folder not in used_folders:
                continue
            # LibriTTS has two transcripts for each recording, which are reported as one.
            if name.endswith(_LIBRITTS_SUFFIXES):
                name = name.partition(".")[0]
            unused[name] = file
        for name, file in unused.items():
            if re.search(r"\d", name):
                yield Problem(self._relative_name(file), message)

    def _relative_name(self, file: str) -> str:
        return decode_file_name(Path(file).relative_to(self._root).as_posix())

    def _find_transcript(self, candidates: Iterable[str]) -> str | None:
        """Return the first candidate that exists, and mark all that exist as used."""
        keys = [decode_file_name(candidate).casefold() for candidate in candidates]
        existing = [self._transcripts[key] for key in keys if key in self._transcripts]
        self._used_transcripts.update(existing)
        return existing[0] if existing else None

    def _read_transcript(self, candidates: Iterable[str]) -> str | None:
        transcript = self._find_transcript(candidates)
        if transcript is None:
            return None
        lines = (line.strip() for line in read_lines(Path(transcript)).lines)
        return " ".join(line for line in lines if line)

    def _pop_chapter_line(self, chapter: str, utterance_id: str) -> str:
        """Return an utterance's text from a LibriSpeech chapter file, and mark its line as used."""
        if chapter not in self._chapters:
            lines = {}
            for line_number, line in enumerate(read_lines(Path(chapter)).lines, start=1):
                fields = line.strip().split(maxsplit=1)
                if fields:
                    lines[fields[0]] = (line_number, "".join(fields[1:]))
            self._chapters[chapter] = lines
        _, text = self._chapters[chapter].pop(utterance_id, (0, ""))
        return text
