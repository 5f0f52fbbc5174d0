"""`retrain=true`, which replaces a run that cannot be continued once the new one has finished."""

import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest
import wandb
from lightning.pytorch.callbacks import LambdaCallback

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.training import job
from lt_tts.training.replacement import replace_run
from tests.cli.commands import TRAIN, Process, load_weights, saved_steps, tiny, train
from tests.cli.wandb_file import offline_runs
from tests.engine.toys import assert_identical
from tests.speech import DEMO_CLIPS, folder_of_speech
from tests.vits import adapt
from tests.voices import tone_corpus

pytestmark = pytest.mark.slow

RETRAIN = ("run_dir=run", "data.path=me", "retrain=true")
FOLDER = RunFolder(Path("run"))


@pytest.fixture(autouse=True)
def _corpus(_in_scratch_folder):
    folder_of_speech(Path("me"), 3)


def add_clip():
    folder_of_speech(Path("me"), len(list(Path("me").iterdir())) + 1)


def read_files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def copy_weights(model):
    return {name: tensor.clone() for name, tensor in load_weights(model).items()}


def stop_retraining(*overrides):
    """Send SIGTERM to a retraining after its first step."""
    callback = "+callbacks.stop._target_=tests.cli.test_retraining.stop_after_one_step"
    train(*RETRAIN, callback, *overrides, status=128 + signal.SIGTERM)


def stop_after_one_step():

    return LambdaCallback(on_train_batch_start=lambda *_: signal.raise_signal(signal.SIGTERM))


def test_the_key_changes_nothing_while_the_run_can_be_continued():
    assert not FOLDER.is_finished
    train("run_dir=run", "data.path=me")
    assert FOLDER.is_finished
    assert "No setting has changed" in train(*RETRAIN).out
    assert "Resuming from step 4" in train(*RETRAIN, "trainer.max_steps=5").out
    assert not FOLDER.previous.path.exists()
    stop_retraining("trainer.max_steps=9")
    assert not FOLDER.is_finished
    assert not FOLDER.has_unfinished_retraining


def test_one_previous_run_and_all_of_the_users_files_are_kept(request):
    request.addfinalizer(wandb.teardown)  # Later tests' processes would use this one's service.
    options = (*RETRAIN, "samples.count=1", "logger=wandb")
    train(*options, "trainer.max_steps=3")
    mine = ["notes.txt", "checkpoints/step-00000003-keep.ckpt", "samples/step-00000003/mine.wav"]
    for name in mine:
        Path("run", name).write_text(name)

    for number in range(2):
        old_weights = copy_weights("run")
        add_clip()
        out = train(*options).out
        assert "kept in run/previous-run" in out
        assert "To use it: lt-tts vocode run some.wav" in out
        assert_identical(load_weights("run/previous-run"), old_weights)
        Path(f"run/previous-run/checkpoints/mine-{number}.ckpt").touch()

    train("run_dir=fresh", "data.path=me", "samples.count=1")
    assert_identical(load_weights("run"), load_weights("fresh"))
    files = read_files("run")
    kept = {name for name in files if not name.startswith(("previous-run", "wandb"))}
    assert kept == {*read_files("fresh"), *mine}
    assert all(files[name] == name.encode() for name in mine)
    assert saved_steps("run/previous-run") == [4]
    assert [path.name for path in FOLDER.previous.samples.iterdir()] == ["step-00000004"]
    assert len(list(FOLDER.previous.checkpoints.glob("mine-*"))) == 2
    assert len(offline_runs("run")) == 3
    assert len({path.name.rpartition("-")[2] for path in Path("run/wandb").glob("offline-*")}) == 3
    assert "Nothing to do" in train(*options).out


def test_a_stopped_retraining_resumes_or_starts_afresh():
    train(*RETRAIN)
    before = read_files("run")
    add_clip()
    stop_retraining()
    assert FOLDER.is_finished
    assert FOLDER.has_unfinished_retraining
    assert before.items() <= read_files("run").items()
    assert "retrain=true" in train("run_dir=run", "data.path=me", status=2).err
    assert "Resuming from step 1" in train(*RETRAIN).out
    assert not FOLDER.has_unfinished_retraining
    train("run_dir=fresh", "data.path=me")
    assert_identical(load_weights("run"), load_weights("fresh"))

    stop_retraining("seed=1")
    add_clip()
    out = train(*RETRAIN, "seed=1").out
    assert "discarded" in out
    assert "Resuming" not in out

    stop_retraining("seed=2")
    assert "Nothing to do" in train(*RETRAIN, "seed=1").out
    assert not FOLDER.retraining.path.exists()


class Killed(BaseException):
    pass


def test_a_kill_at_any_moment_of_the_swap_loses_neither_run(monkeypatch):
    for _ in range(2):
        train(*RETRAIN, "samples.count=1")
        add_clip()
    with monkeypatch.context() as patch:
        patch.setattr(job, "replace_run", lambda _: None)
        train(*RETRAIN, "samples.count=1")
    Path("run").rename("before")
    checkpoints = [
        RunFolder(Path(name)).recommended().path.read_bytes()
        for name in ("before", "before/.retraining")
    ]
    shutil.copytree("before", "expected")
    replace_run(RunFolder(Path("expected")))
    expected = read_files("expected")
    assert RunFolder(Path("expected")).recommended().path.read_bytes() == checkpoints[1]

    def kill_after(count, patch):
        calls = itertools.count()

        def wrap(function):
            def wrapper(path, *arguments, **options):
                is_cleanup = function.__name__ == "unlink" and str(path).endswith(".partial")
                if not is_cleanup and next(calls) >= count:
                    raise Killed
                return function(path, *arguments, **options)

            return wrapper

        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, wrap(getattr(os, name)))

    for count in itertools.count():
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("before", "run")
        with monkeypatch.context() as patch:
            kill_after(count, patch)
            try:
                replace_run(FOLDER)
                break
            except Killed:
                pass
        assert FOLDER.recommended().path.read_bytes() in checkpoints
        if count == 25:  # Any command completes the swap, with or without the key.
            assert "Nothing to do" in train("run_dir=run", "data.path=me").out
            assert FOLDER.previous.recommended().path.read_bytes() == checkpoints[0]
            continue
        replace_run(FOLDER)
        assert read_files("run") == expected
    assert count > 25


def test_only_a_run_of_the_same_corpus_is_replaced():
    train("data.path=me")
    (folder,) = Path("runs").iterdir()
    before = read_files(folder)
    Path("other/me").mkdir(parents=True)
    for clip in DEMO_CLIPS[2:7]:
        shutil.copy(clip, "other/me")
    err = train("data.path=other/me", "retrain=true", status=2).err
    assert "was trained on another corpus" in err
    assert read_files(folder) == before

    folder_of_speech(Path("moved/me"), 4)
    (folder / "previous-run").mkdir()
    (folder / "previous-run/config.yaml").write_text("mine")
    assert "Rename it" in train("data.path=moved/me", "retrain=true", status=2).err
    (folder / "previous-run").rename(folder / "mine")
    assert "has replaced" in train("data.path=moved/me", "retrain=true").out


def test_two_ranks_retrain_under_the_runs_lock():
    train(*RETRAIN)
    add_clip()
    stop_retraining()
    add_clip()
    with Process([*TRAIN, *tiny(*RETRAIN, "trainer.devices=2", "trainer.max_steps=6")]) as process:
        process.wait_until(lambda: "Starting a new run" in process.output or not process.members())
        os.killpg(process.popen.pid, signal.SIGSTOP)
        assert "Another run is using run" in train(*RETRAIN, status=2).err
        os.killpg(process.popen.pid, signal.SIGCONT)
        assert process.finish().count("has replaced") == 1
    assert saved_steps("run")[-1] == 6


def test_a_corrected_transcript_is_refused_before_the_slow_work(vits, monkeypatch):
    tone_corpus(Path("tones"), 6, ("me",))
    options = ("run_dir=run", "data.path=tones", f"init_from={vits}")
    adapt(*options)
    metadata = Path("tones/metadata.csv")
    metadata.write_text(metadata.read_text().replace(" ", ", ", 1))
    with monkeypatch.context() as patch:
        patch.delattr("lt_tts.models.vits.adaptation.task.AdaptationData")
        patch.delattr("lt_tts.models.vits.adaptation.task.SpeechScores")
        assert "retrain=true" in adapt(*options, status=2).err
    assert "has replaced" in adapt(*options, "retrain=true").out
