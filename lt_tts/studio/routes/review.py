"""The routes of the Review screen: listing, playing and changing clips."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, Response

from lt_tts.preparing.folder import encode_wav
from lt_tts.preparing.inventory import ClipState, CorpusClip
from lt_tts.studio.library import Snapshot
from lt_tts.studio.routes import StudioArgument
from lt_tts.studio.waveform import draw_waveform

PAGE_SIZE = 40

router = APIRouter()


@router.get("/clips")
def list_clips(
    studio: StudioArgument,
    show: Literal["all", "used", "problems", "left_out"] = "all",
    search: str = "",
    page: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    """Return one page of the clips that are of the kind `show` and contain `search`."""
    snapshot = studio.library.snapshot()
    is_shown = {
        "all": lambda clip: True,
        "used": snapshot.is_used,
        "problems": snapshot.has_problems,
        "left_out": lambda clip: clip.state.is_left_out,
    }[show]
    search = search.strip().casefold()
    clips = [
        clip
        for clip in snapshot.clips.values()
        if is_shown(clip) and search in f"{clip.id} {clip.state.text}".casefold()
    ]
    page_count = max(1, -(-len(clips) // PAGE_SIZE))
    page = min(page, page_count - 1)
    shown = clips[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
    return {
        "page": page,
        "page_count": page_count,
        "total": len(clips),
        "clips": [_describe_clip(snapshot, clip) for clip in shown],
    }


@router.put("/clip")
def update_clip(studio: StudioArgument, id: str, state: ClipState) -> dict[str, Any]:
    """Give a clip a new state. Sending its `previous` state undoes the change."""
    previous = studio.library.find(id).state
    studio.library.update(id, state)
    clip = _describe_clip(studio.library.snapshot(), studio.library.find(id))
    return {"clip": clip, "previous": asdict(previous)}


@router.get("/clip/audio")
def get_audio(studio: StudioArgument, id: str) -> Response:
    """Return a clip's audio as WAV."""
    clip = studio.library.find(id)
    if clip.path.suffix == ".wav":
        return FileResponse(clip.path, media_type="audio/wav")
    return Response(encode_wav(clip.read()), media_type="audio/wav")


@router.get("/clip/waveform")
def get_waveform(studio: StudioArgument, id: str) -> Response:
    """Return a picture of a clip's waveform."""
    samples = studio.library.find(id).read().samples
    return Response(draw_waveform(samples), media_type="image/svg+xml")


def _describe_clip(snapshot: Snapshot, clip: CorpusClip) -> dict[str, Any]:
    measurements = snapshot.measurements.get(clip.id)
    return {
        "id": clip.id,
        "seconds": clip.seconds,
        "state": asdict(clip.state),
        "is_used": snapshot.is_used(clip),
        "faults": list(map(asdict, snapshot.faults.get(clip.id, ()))),
        "measurements": measurements.describe() if measurements else None,
    }
