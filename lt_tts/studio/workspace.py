"""The files that the studio keeps for a corpus, and the clones that it can train from it."""

import json
from dataclasses import dataclass
from pathlib import Path

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.data.readers import corpus_name
from lt_tts.data.readers.finder import normalize_path
from lt_tts.errors import UserError
from lt_tts.files import safe_name, write_text

_MAX_NAME_LENGTH = 150


@dataclass(frozen=True)
class Clone:
    """A recipe that the studio offers.

    Args:
        recipe: The name of its `experiment` config.
        title: What the page calls it.
        summary: What to choose it for.
        export_format: The format that is exported beside the weights.
        program: The other program that reads that format.
        usage: The commands that speak with the export in that program. `{name}` is the voice.
    """

    recipe: str
    title: str
    summary: str
    export_format: str
    program: str
    usage: str


CLONES = (
    Clone(
        recipe="clone_kokoro",
        title="Close likeness",
        summary=(
            "Fine-tunes Kokoro, which learns your timbre, intonation and rhythm. It trains for "
            "about 20 minutes, and needs 5 GB of memory."
        ),
        export_format="kokoro",
        program="kokoro-onnx",
        usage=(
            "from kokoro_onnx import Kokoro\n\n"
            'kokoro = Kokoro("{name}/kokoro/model.onnx", "{name}/kokoro/voices.npz")\n'
            'audio, sample_rate = kokoro.create("Hello there.", voice="{name}")'
        ),
    ),
    Clone(
        recipe="clone",
        title="Fast voice",
        summary=(
            "Adapts a Piper voice to your pitch, rhythm and timbre. It sounds less like you, but "
            "trains in a few minutes, and speaks fast on small devices."
        ),
        export_format="piper",
        program="Piper",
        usage='echo "Hello there." | piper -m {name}/{name}.onnx -f hello.wav',
    ),
)


def find_clone(recipe: str) -> Clone:
    """Return the clone whose recipe is `recipe`."""
    for clone in CLONES:
        if clone.recipe == recipe:
            return clone
    raise UserError(f"There is no clone called {recipe[:50]!r}.")


class Workspace:
    """The paths that belong to one corpus's studio.

    Args:
        corpus: The corpus folder.
    """

    def __init__(self, corpus: Path) -> None:
        self.corpus = normalize_path(corpus)
        #: The name of the corpus, in a form that needs no quoting in a shell.
        self.name = safe_name(corpus_name(corpus))[:_MAX_NAME_LENGTH].lstrip("-") or "voice"
        #: The name of an exported voice. Unpacking it beside the corpus must not mix the two.
        self.export_name = f"{self.name}_voice"
        # The folder is hidden, so that the corpus readers skip it.
        self.folder = self.corpus / ".studio"
        self.lock = self.folder / "lock"
        self.jobs = self.folder / "jobs"
        self.uploads = self.folder / "uploads"
        self.script = self.folder / "script.txt"
        self._settings = self.folder / "settings.json"

    @property
    def language(self) -> str | None:
        """The language that the user has chosen, as an espeak-ng code."""
        try:
            return json.loads(self._settings.read_bytes())["language"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._settings} is damaged. Delete it.") from error

    @language.setter
    def language(self, language: str | None) -> None:
        write_text(self._settings, json.dumps({"language": language}))

    def upload_path(self, file_name: str) -> Path:
        """Return where an uploaded file is kept, given the name that the browser reports."""
        return self.uploads / safe_name(file_name[-100:])

    def run_folder(self, clone: Clone) -> RunFolder:
        """Return the folder that `lt-tts train` would choose if it were run beside the corpus."""
        return RunFolder(self.corpus.parent / "runs" / f"{clone.recipe}-{self.name}")

    def voice_version(self, clone: Clone) -> int | None:
        """Return when the clone's newest checkpoint was saved, in milliseconds, if it has one."""
        checkpoints = list_checkpoints(self.run_folder(clone).checkpoints)
        try:
            return checkpoints[-1][1].stat().st_mtime_ns // 1_000_000
        except (IndexError, FileNotFoundError):  # Training may have just replaced the file.
            return None

    def export_path(self, clone: Clone) -> Path:
        """Return the path of the archive that holds the export of the clone's current weights."""
        return self.folder / "exports" / clone.recipe / f"{self.voice_version(clone)}.zip"
