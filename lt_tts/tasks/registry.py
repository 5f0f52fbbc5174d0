"""`model.task` to a spec. Each folder beside this file is a task, with `set_up` in setup.py."""

from collections.abc import Callable
from pathlib import Path

from lt_tts.artifacts.registry import import_object
from lt_tts.errors import require_choice
from lt_tts.tasks.spec import TaskRequest, TaskSetup

_FOLDERS = {path.parent.name: path.parent.name for path in Path(__file__).parent.glob("*/setup.py")}
_FOLDERS["voice"] = "acoustic"


def find_spec(name: object) -> Callable[[TaskRequest], TaskSetup]:
    if "." not in str(name):
        require_choice("model.task, unless it is a dotted path,", name, _FOLDERS)
        name = f"lt_tts.tasks.{_FOLDERS[str(name)]}.setup.set_up"
    return import_object("model.task", str(name))
