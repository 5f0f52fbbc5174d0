"""Find the spec that `model.task` names."""

from collections.abc import Callable

from lt_tts.artifacts.registry import import_object, registered_tasks
from lt_tts.errors import require_choice
from lt_tts.tasks.spec import TaskRequest, TaskSetup

_SHARED_TASKS = {
    "acoustic": "lt_tts.tasks.acoustic.setup.set_up",
    "classifier": "lt_tts.tasks.classifier.setup.set_up",
    "plain": "lt_tts.tasks.plain.setup.set_up",
    "recognizer": "lt_tts.tasks.recognizer.setup.set_up",
    "vocoder": "lt_tts.tasks.vocoder.setup.set_up",
    "voice": "lt_tts.tasks.acoustic.setup.set_up",
}


def find_spec(name: object) -> Callable[[TaskRequest], TaskSetup]:
    """Return the spec with this registered name or import path."""
    if "." not in str(name):
        specs = {**_SHARED_TASKS, **registered_tasks()}
        require_choice("model.task, unless it is a dotted path,", name, specs)
        name = specs[str(name)]
    return import_object("model.task", str(name))
