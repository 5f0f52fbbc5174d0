"""Indexing Lhotse's manifests of cuts, whose audio is in loose files or in the tars of Shar.

Each supervision becomes an utterance, as in `CutSet.trim_to_supervisions`.
"""

import gzip
import hashlib
import json
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from lt_tts.audio.embedded import EmbeddedAudio
from lt_tts.audio.files import UnusableAudio
from lt_tts.audio.scanning import find_length_defect
from lt_tts.data.cache.store import digest
from lt_tts.data.shards.decoding import Header, read_header
from lt_tts.data.shards.listing import shar_audio_path
from lt_tts.data.shards.loose_files import LooseFiles
from lt_tts.data.shards.rendered_cuts import (
    MALFORMED_CUT_ERRORS,
    find_sources,
    parse_cut,
    strip_labels,
)
from lt_tts.data.shards.samples import Job, Labels, Location, Part, Sample, checksum_bytes
from lt_tts.data.shards.tars import list_members, read_member
from lt_tts.errors import UserError, first_sentence, import_extra

_LINES_PER_JOB = 1000
# A supervision may reach this far outside its cut, through rounding, and still be all there.
_MAX_OVERHANG_SECONDS = 0.02
# Decoders disagree a little about the length of a lossy file.
_MAX_LENGTH_ERROR_SECONDS = 0.5


class _Line(NamedTuple):
    """A line of a manifest, with its number and the fraction of the file that it ends at."""

    number: int
    content: bytes
    progress: float


class _Segment(NamedTuple):
    """A part of a cut that becomes an utterance. Its times are in seconds from the cut's start."""

    id: str
    labels: Labels
    start: float
    duration: float
    channel: int | list[int] | None


class _BadCutError(Exception):
    """A cut is unusable. The message says why, and how to fix it."""


def list_cut_jobs(shard: int, manifest: Path, folder: Path) -> Iterator[Job]:
    """Yield the jobs that index a manifest. A large one is divided, to be done in parallel."""
    if shar_audio_path(manifest).exists():
        yield Job(shard, str(manifest), partial(_index_shar, manifest))
        return
    lines = _read_lines(manifest)
    done = 0.0
    while batch := list(islice(lines, _LINES_PER_JOB)):
        version = hashlib.sha256(b"".join(line.content for line in batch)).hexdigest()
        fill = partial(_index_lines, manifest, batch, folder)
        yield Job(shard, f"{manifest}:{batch[0].number}", fill, batch[-1].progress - done, version)
        done = batch[-1].progress


def _read_lines(manifest: Path) -> Iterator[_Line]:
    """Yield the JSON of each cut, and raise a `UserError` if the manifest is cut short."""
    try:
        size = manifest.stat().st_size
        if not size:
            raise EOFError("it is empty")
        with manifest.open("rb") as file:
            lines: Iterable[bytes] = gzip.open(file) if manifest.suffix == ".gz" else file  # noqa: SIM115
            if ".jsonl" not in manifest.name:
                lines = (json.dumps(cut).encode() for cut in json.loads(b"".join(lines)))
            for number, content in enumerate(lines, start=1):
                if not content.strip():
                    continue
                if not content.endswith(b"\n"):
                    json.loads(content)
                yield _Line(number, content, file.tell() / size)
    except (EOFError, ValueError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{manifest} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise UserError(f"Cannot read {manifest}: {error.strerror}.") from error


def _index_lines(manifest: Path, lines: Iterable[_Line], folder: Path, part: Part) -> None:
    files = LooseFiles(part, manifest, folder)
    for line in lines:
        name = str(line.number)
        try:
            cut = _parse_line(line)
            name = str(cut.id)
            description = strip_labels(json.loads(line.content))
            _require_files(manifest, description)
            for segment in _list_segments(cut, part):
                source = _find_only_source(cut, segment)
                if source is None:
                    _add_rendered(part, cut, segment, description, files)
                else:
                    _add_span(part, cut, segment, source, *files.inspect(source.source))
        except (_BadCutError, UnusableAudio) as error:
            part.problems.append((name, str(error)))
        except MALFORMED_CUT_ERRORS as error:
            part.problems.append((name, _describe_malformed(error)))


def _index_shar(manifest: Path, part: Part) -> None:
    path = shar_audio_path(manifest)
    part.watch(manifest)
    part.watch(path)
    with path.open("rb") as file:
        # Each recording is followed by its metadata, in the order of the cuts.
        recordings = list_members(path, file)[::2]
        for line, recording in zip_longest(_read_lines(manifest), recordings):
            if line is None or recording is None:
                raise _mismatch_error(manifest, path)
            member_name, member = recording
            name = member_name.rpartition(".")[0]
            try:
                cut = _parse_line(line)
                if str(cut.id).removeprefix("./") != name:
                    raise _mismatch_error(manifest, path)
                header, location = _inspect_member(path, file, member)
                for segment in _list_segments(cut, part):
                    source = cut.recording.sources[0]
                    _add_span(part, cut, segment, source, header, replace(location, details={}))
            except _BadCutError as error:
                part.problems.append((name, str(error)))
            except UnusableAudio as error:
                part.problems.append((name, f"the audio {error.reason}"))
            except MALFORMED_CUT_ERRORS as error:
                part.problems.append((name, _describe_malformed(error)))


def _inspect_member(path: Path, file: BinaryIO, member: tarfile.TarInfo) -> tuple[Header, Location]:
    content = read_member(file, member)
    header = read_header(EmbeddedAudio.from_bytes(member.name, content))
    location = Location(str(path), member.offset_data, member.size, checksum_bytes(content))
    location.is_plain = header.is_plain
    return header, location


def _mismatch_error(manifest: Path, tar: Path) -> UserError:
    return UserError(f"{manifest} and {tar.name} do not have the same cuts. Copy both again.")


def _parse_line(line: _Line) -> Any:
    cut = parse_cut(json.loads(line.content))
    if not cut.has_recording:
        raise _BadCutError("the cut has no recording. Write it with its audio, not only features.")
    return cut


def _describe_malformed(error: Exception) -> str:
    return f"the line is not a valid Lhotse cut ({first_sentence(error)}). Fix or remove it."


def _require_files(manifest: Path, description: dict[str, Any]) -> None:
    for source in find_sources(description):
        if source["type"] == "shar":
            raise UserError(f"{shar_audio_path(manifest)} is missing. Copy it again.")
        if source["type"] != "file":
            raise _BadCutError(
                f"its audio comes from a {source['type']}, and only files are read. Write the "
                "audio with `CutSet.save_audios` or `CutSet.to_shar`."
            )


def _list_segments(cut: Any, part: Part) -> list[_Segment]:
    """Return the utterances of a cut. Add a problem for each supervision that it cuts off."""
    segments = []
    incomplete = []
    for supervision in cut.supervisions:
        overhang = max(-supervision.start, supervision.end - cut.duration)
        if overhang > _MAX_OVERHANG_SECONDS:
            incomplete.append(str(supervision.id))
            continue
        values = {role: getattr(supervision, role) for role in ("text", "speaker", "language")}
        start = max(0, supervision.start)
        duration = min(supervision.end, cut.duration) - start
        name = cut.id if len(cut.supervisions) == 1 else supervision.id
        labels = Labels.from_roles(values)
        segments.append(_Segment(str(name), labels, start, duration, supervision.channel))

    if not segments:
        # The cut has no words, or not all of them. A vocoder can still use it.
        segments.append(_Segment(str(cut.id), Labels(), 0, cut.duration, None))
    else:
        message = (
            f"the supervision reaches outside its cut {cut.id}, so some of its words are not in "
            "the audio. Make the cuts with `trim_to_supervisions`."
        )
        part.problems += [(name, message) for name in incomplete]
    return segments


def _find_only_source(cut: Any, segment: _Segment) -> Any:
    """Return the audio file of which a segment is simply a span, or None if there is none."""
    if type(cut).__name__ not in ("MonoCut", "MultiCut") or cut.recording.transforms:
        return None
    channels = set(_choose_channels(cut, segment))
    sources = [source for source in cut.recording.sources if channels <= set(source.channels)]
    return sources[0] if sources else None


def _choose_channels(cut: Any, segment: _Segment) -> list[int]:
    """Return those channels of a cut that a segment's supervision is about, or else all of them."""
    channels = _as_list(cut.channel)
    return [item for item in channels if item in _as_list(segment.channel)] or channels


def _as_list(channel: Any) -> list[Any]:
    return channel if isinstance(channel, list) else [channel]


def _add_span(
    part: Part, cut: Any, segment: _Segment, source: Any, header: Header, location: Location
) -> None:
    """Add an utterance that is a span of one audio file."""
    seconds = header.frames / header.rate
    error = cut.recording.duration - seconds
    # The sources of one recording may differ in length.
    is_other_length = abs(error) > _MAX_LENGTH_ERROR_SECONDS and len(cut.recording.sources) == 1
    positions = [source.channels.index(channel) for channel in _choose_channels(cut, segment)]
    if is_other_length or max(positions) >= header.channels:
        raise _BadCutError(
            f"its recording has {seconds:.1f} seconds in {header.channels} channel(s), but the cut "
            f"says {cut.recording.duration:.1f} in {len(source.channels)}. Make the cuts again."
        )

    start = cut.start + segment.start
    location.start = _count_samples(start, header.rate)
    length = min(_count_samples(segment.duration, header.rate), header.frames - location.start)
    if start < 0 or start + segment.duration > seconds + _MAX_LENGTH_ERROR_SECONDS:
        raise _BadCutError(f"it is not within the {seconds:.1f} seconds of its recording. Fix it.")
    checksum = location.checksum
    if length != header.frames:
        checksum = int(digest(checksum, (start, start + segment.duration)), 16)
    if len(positions) < header.channels:
        location.details["channels"] = positions
        checksum = int(digest(checksum, positions), 16)
    _add_sample(part, segment, header.rate, length, checksum, location)


def _add_rendered(
    part: Part, cut: Any, segment: _Segment, description: dict[str, Any], files: LooseFiles
) -> None:
    """Add an utterance that Lhotse has to transform or mix each time that it is read."""
    located, anonymous = deepcopy(description), deepcopy(description)
    versions = []
    for source, anonymous_source in zip(
        find_sources(located), find_sources(anonymous), strict=True
    ):
        _, location = files.inspect(source["source"])
        source["source"] = location.file
        anonymous_source["source"] = location.checksum
        versions.append((location.file, part.watch(location.file), location.checksum))
    if not versions:
        raise _BadCutError("the cut is only padding. Remove it.")

    rate = cut.sampling_rate
    start = _count_samples(segment.start, rate)
    details: dict[str, Any] = {"cut": located, "files": versions}
    if type(cut).__name__ == "MultiCut":
        details["channels"] = [
            _as_list(cut.channel).index(item) for item in _choose_channels(cut, segment)
        ]
    length = min(_count_samples(segment.duration, rate), cut.num_samples - start)
    checksum = int(digest(anonymous, start, length, details.get("channels")), 16)
    location = Location(versions[0][0], start=start, details=details)
    _add_sample(part, segment, rate, length, checksum, location)


def _add_sample(
    part: Part, segment: _Segment, rate: int, length: int, checksum: int, location: Location
) -> None:
    if defect := find_length_defect(max(0, length), rate):
        part.problems.append((segment.id, f"the audio {defect}"))
    else:
        sample = Sample(segment.id, segment.id, segment.labels, rate, length, checksum, location)
        part.samples.append(sample)


def _count_samples(seconds: float, rate: int) -> int:
    lhotse = import_extra("lhotse", "shards", "Reading Lhotse cuts")
    return lhotse.compute_num_samples(seconds, rate)
