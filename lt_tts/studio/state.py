"""Everything that a running studio holds, and the summary of it that the page polls."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from lt_tts.data.readers.finder import decode_file_name
from lt_tts.preparing.editing import require_editable
from lt_tts.preparing.folder import METADATA_FILE, CorpusFolder
from lt_tts.preparing.inventory import GOOD_MINUTES, USABLE_MINUTES, advise_on_amount
from lt_tts.preparing.pipeline import WHISPER_WITH_TEXT
from lt_tts.quality import ACCEPTED_FILE
from lt_tts.studio.guard import format_size
from lt_tts.studio.jobs import Job
from lt_tts.studio.library import Library
from lt_tts.studio.listening import MAX_TEXT_LENGTH, Listener
from lt_tts.studio.recording import MAX_TAKE_SECONDS, Recorder
from lt_tts.studio.workspace import CLONES, Clone, Workspace

MAX_UPLOAD_BYTES = 2 * 10**9

_MAX_PROBLEMS_SHOWN = 5
_STOP_TIMEOUT_SECONDS = 120

log = logging.getLogger(__name__)


class Studio:
    """The state behind the studio's routes.

    Args:
        corpus: The corpus folder, which may be new.
        whisper: The Hub id or the folder of a Whisper model, or None for the defaults.
        overrides: Additional arguments of `lt-tts train`.
    """

    def __init__(self, corpus: Path, whisper: str | None, overrides: Sequence[str]) -> None:
        folder = CorpusFolder(corpus, adopt=True)
        require_editable(folder)
        device = torch.device("cpu")
        self.whisper = whisper
        self.overrides = list(overrides)
        self.workspace = Workspace(corpus)
        self.library = Library(folder)
        self.recorder = Recorder(self.library, whisper or WHISPER_WITH_TEXT, device)
        self.listener = Listener(self.workspace, device)
        self.jobs = {
            kind: Job(self.workspace.jobs / kind) for kind in ("prepare", "train", "export")
        }

    def stop_jobs(self) -> None:
        """Stop the running jobs, and wait until they have saved their work."""
        running = [job for job in self.jobs.values() if job.is_running]
        if running:
            log.info("Stopping the work in progress. Training continues when you next start it.")
        for job in running:
            job.stop()
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        while any(job.is_running for job in running) and time.monotonic() < deadline:
            time.sleep(0.2)

    def describe(self) -> dict[str, Any]:
        """Return the state that the page shows."""
        snapshot = self.library.snapshot()
        clips = snapshot.clips.values()
        seconds = snapshot.used_seconds
        return {
            "name": self.workspace.name,
            "folder": decode_file_name(str(self.workspace.corpus)),
            "export_name": self.workspace.export_name,
            "language": self.workspace.language,
            "corpus": {
                "revision": snapshot.revision,
                "seconds": seconds,
                "usable_seconds": 60 * USABLE_MINUTES,
                "good_seconds": 60 * GOOD_MINUTES,
                "advice": advise_on_amount(seconds),
                "counts": {
                    "all": len(clips),
                    "used": sum(map(snapshot.is_used, clips)),
                    "problems": sum(map(snapshot.has_problems, clips)),
                    "left_out": sum(clip.state.is_left_out for clip in clips),
                },
                "bad_rows": list(map(str, snapshot.problems[:_MAX_PROBLEMS_SHOWN])),
                "unmeasured": self.library.unmeasured_count,
                "measuring_error": self.library.measuring_error,
            },
            "checker": {"loading": self.recorder.loading, "error": self.recorder.error},
            "jobs": {kind: job.describe() for kind, job in self.jobs.items()},
            "clones": [self._describe_clone(clone) for clone in CLONES],
            "limits": {
                "upload_bytes": MAX_UPLOAD_BYTES,
                "upload": format_size(MAX_UPLOAD_BYTES),
                "take_seconds": MAX_TAKE_SECONDS,
                "text_length": MAX_TEXT_LENGTH,
            },
        }

    def _describe_clone(self, clone: Clone) -> dict[str, Any]:
        workspace = self.workspace
        run = workspace.run_folder(clone)
        version = workspace.voice_version(clone)
        archive = workspace.export_path(clone)
        edit_time = max(
            _modification_time(workspace.corpus / name) for name in (METADATA_FILE, ACCEPTED_FILE)
        )
        return {
            "recipe": clone.recipe,
            "title": clone.title,
            "summary": clone.summary,
            "run_dir": f"{run.path.parent.name}/{run.path.name}",
            "version": version,
            "is_finished": version is not None and run.is_finished,
            "has_unfinished_retraining": run.has_unfinished_retraining,
            # A run writes its config each time it starts.
            "is_outdated": version is not None and edit_time > _modification_time(run.config),
            "export_bytes": archive.stat().st_size if archive.exists() else None,
            "commands": [
                {
                    "title": "Read a text aloud",
                    "code": f'lt-tts speak {workspace.export_name} "Hello there." -o hello.wav',
                },
                {
                    "title": "Serve it to OpenAI's clients and Home Assistant",
                    "code": f"lt-tts serve {workspace.export_name} --wyoming-port 10200",
                },
                {
                    "title": f"Use it in {clone.program}",
                    "code": clone.usage.format(name=workspace.export_name),
                },
            ],
        }


def _modification_time(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0
