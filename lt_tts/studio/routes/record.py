"""The routes of the Record screen: the script, takes and uploads."""

import io
import threading
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import soundfile
from fastapi import APIRouter, Body, Query, Request
from starlette.concurrency import run_in_threadpool

from lt_tts.audio.files import Sound, UnusableAudio, open_audio
from lt_tts.errors import UserError
from lt_tts.files import atomic_write
from lt_tts.preparing.transcript import read_transcript
from lt_tts.studio.recording import MAX_TAKE_SECONDS, Verdict
from lt_tts.studio.routes import StudioArgument
from lt_tts.studio.script import import_script, read_script, script_language
from lt_tts.studio.state import Studio

#: The longest take as 32-bit samples at 192 kHz, with room to spare.
MAX_TAKE_BYTES = 25 * 10**6

_VALID_RATES = range(8000, 192_001)
_MAX_SENTENCE_LENGTH = 1000

router = APIRouter()

Field = Annotated[str, Body(embed=True)]
OptionalField = Annotated[str | None, Body(embed=True)]


@router.get("/script")
def get_script(studio: StudioArgument) -> dict[str, Any]:
    """Return each sentence, with the id of the clip in which it is read if there is one."""
    snapshot = studio.library.snapshot()
    clips = snapshot.clips.values()
    ids_by_text = {clip.state.text: clip.id for clip in clips if snapshot.is_used(clip)}
    sentences = read_script(studio.workspace)
    return {
        "is_custom": studio.workspace.script.exists(),
        "sentences": [{"text": text, "clip": ids_by_text.get(text)} for text in sentences],
    }


@router.put("/script")
def set_script(studio: StudioArgument, file: OptionalField = None) -> None:
    """Use the sentences of an uploaded file, or the built-in ones if there is none."""
    if file:
        import_script(studio.workspace, _find_upload(studio, file))
    else:
        studio.workspace.script.unlink(missing_ok=True)


@router.post("/checker")
def load_checker(studio: StudioArgument) -> None:
    """Start loading the models that check takes, so that the first take does not wait for them."""
    language = script_language(studio.workspace)
    threading.Thread(target=studio.recorder.load, args=[language], daemon=True).start()


@router.post("/takes")
async def add_take(
    studio: StudioArgument,
    request: Request,
    text: Annotated[str, Query(min_length=1, max_length=_MAX_SENTENCE_LENGTH)],
) -> Verdict:
    """Save and check the WAV file in the body, in which `text` is read."""
    sound = _decode_take(await request.body())
    language = script_language(studio.workspace)
    return await run_in_threadpool(studio.recorder.add, sound, text, language)


@router.post("/takes/keep")
def keep_take(studio: StudioArgument, id: Field) -> None:
    """Put a take in the corpus despite its problems."""
    studio.recorder.keep(id)


@router.put("/uploads")
async def upload(studio: StudioArgument, request: Request, name: str) -> None:
    """Store the file in the body, without holding it in memory."""
    path = studio.workspace.upload_path(name)
    if path.exists() and studio.jobs["prepare"].is_running:
        raise UserError(f"A recording is being added, and may be using {path.name}. Wait for it.")
    with atomic_write(path) as file:
        async for chunk in request.stream():
            await run_in_threadpool(file.write, chunk)


@router.post("/jobs/prepare")
def start_preparing(studio: StudioArgument, recording: Field, text: OptionalField = None) -> None:
    """Start cutting an uploaded recording into clips."""
    recording_path = _find_upload(studio, recording)
    try:
        with open_audio(recording_path):
            pass
    except UnusableAudio as error:
        recording_path.unlink()
        raise UserError(f"{recording} {error.reason}") from error
    text_path = _find_upload(studio, text) if text else None
    if text_path:
        read_transcript(text_path)
    studio.jobs["prepare"].start(
        corpus=str(studio.workspace.corpus),
        recording=str(recording_path),
        text=text_path and str(text_path),
        language=studio.workspace.language,
        whisper=studio.whisper,
    )


def _find_upload(studio: Studio, name: str) -> Path:
    path = studio.workspace.upload_path(name)
    if not path.is_file():
        raise UserError(f"{name[:100]} has not been uploaded. Choose the file again.")
    return path


def _decode_take(content: bytes) -> Sound:
    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            if file.channels != 1 or file.samplerate not in _VALID_RATES:
                raise UserError("A take must be mono, at a sample rate from 8 to 192 kHz.")
            if file.frames > (MAX_TAKE_SECONDS + 1) * file.samplerate:
                raise UserError(f"A take may last {MAX_TAKE_SECONDS} seconds. Upload a longer one.")
            sound = Sound(file.read(dtype="float32"), file.samplerate)
    except soundfile.LibsndfileError as error:
        raise UserError("The take is not a WAV file. Record it again.") from error
    if not len(sound.samples) or not np.isfinite(sound.samples).all():
        raise UserError("The take holds no sound. Check the microphone, and record it again.")
    return Sound(sound.samples.clip(-1, 1), sound.rate)
