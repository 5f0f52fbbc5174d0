"""The routes of the Train and Listen screens."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse, Response

from lt_tts.errors import UserError
from lt_tts.preparing.folder import encode_wav
from lt_tts.studio.routes import StudioArgument
from lt_tts.studio.workspace import find_clone

_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,12}){0,3}")
_MAX_SENTENCES = 50

router = APIRouter()

Field = Annotated[str, Body(embed=True)]


@router.put("/language")
def set_language(studio: StudioArgument, language: Field) -> None:
    """Set the language of the recordings. If it is empty, the language is detected."""
    code = language.strip().lower().replace("_", "-")
    if code and not _LANGUAGE_CODE.fullmatch(code):
        raise UserError(f"{language[:30]!r} is not a language code. Write one like en-gb or de.")
    studio.workspace.language = code or None


@router.post("/jobs/train")
def start_training(studio: StudioArgument, recipe: Field) -> None:
    """Start, continue or repeat the training of a clone."""
    if not studio.library.snapshot().used_seconds:
        raise UserError("There is nothing to train on yet. Record some sentences first.")
    studio.jobs["train"].start(
        corpus=str(studio.workspace.corpus),
        recipe=find_clone(recipe).recipe,
        overrides=studio.overrides,
    )


@router.post("/jobs/export")
def start_exporting(studio: StudioArgument, recipe: Field) -> None:
    """Start exporting a clone."""
    clone = find_clone(recipe)
    if studio.workspace.voice_version(clone) is None:
        raise UserError("This voice has not been trained yet. Train it first.")
    studio.jobs["export"].start(corpus=str(studio.workspace.corpus), recipe=clone.recipe)


@router.post("/voices/{recipe}/load")
def load_voice(studio: StudioArgument, recipe: str) -> dict[str, Any]:
    """Load a clone, and return its base and the recordings that it is best compared with."""
    loaded = studio.listener.load(find_clone(recipe))
    snapshot = studio.library.snapshot()
    used = {clip.id: clip for clip in snapshot.clips.values() if snapshot.is_used(clip)}
    unseen = [used[clip_id] for clip_id in loaded.unseen_ids if clip_id in used]
    clips = (unseen or list(used.values()))[:_MAX_SENTENCES]
    return {
        "has_base": loaded.base is not None,
        "base_note": loaded.base_note,
        "are_unseen": bool(unseen),
        "recordings": [{"id": clip.id, "text": clip.state.text} for clip in clips],
    }


@router.post("/voices/{recipe}/speech")
def speak(
    studio: StudioArgument,
    recipe: str,
    text: Field,
    use_base: Annotated[bool, Body(embed=True)] = False,
) -> Response:
    """Return a WAV file in which a clone or its base voice reads `text`."""
    sound = studio.listener.speak(find_clone(recipe), text, use_base)
    return Response(encode_wav(sound), media_type="audio/wav")


@router.get("/voices/{recipe}/export")
def download_export(studio: StudioArgument, recipe: str) -> FileResponse:
    """Return the archive of a clone's export."""
    archive = studio.workspace.export_path(find_clone(recipe))
    if not archive.exists():
        raise UserError("The voice has not been exported since it last changed. Export it again.")
    return FileResponse(archive, filename=f"{studio.workspace.export_name}.zip")
