"""Reading, verifying and listing checkpoints."""

import os
import resource
import signal
from fractions import Fraction

import pytest
import torch

from lt_tts import UserError
from lt_tts.artifacts.checkpoint import (
    DamagedCheckpoint,
    checkpoint_name,
    list_checkpoints,
    read_checkpoint,
    write_checkpoint,
)
from lt_tts.artifacts.run_folder import RunFolder


def save(folder, step, version=1, **extra):
    path = folder / "checkpoints" / checkpoint_name(step)
    content = {"lt_tts": {"format": version}, "global_step": step, "weights": torch.rand(50_000)}
    write_checkpoint(content | extra, path)
    return path


def test_corrupted_byte_is_detected(tmp_path):
    path = save(tmp_path, 1)
    content = bytearray(path.read_bytes())
    content[100_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(DamagedCheckpoint):
        read_checkpoint(path)


def test_newest_intact_checkpoint_is_used_and_none_is_an_error(tmp_path, caplog):
    older, newer = save(tmp_path, 9), save(tmp_path, 10)
    os.truncate(newer, 1000)
    assert RunFolder(tmp_path).newest().path == older
    assert newer.name in caplog.text
    os.truncate(older, 0)
    with pytest.raises(UserError, match="Every checkpoint"):
        RunFolder(tmp_path).newest()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"version": 3}, "Upgrade lt_tts"), ({"extra": Fraction(1, 2)}, "fractions.Fraction")],
)
def test_newer_format_or_python_object_is_refused_not_skipped(tmp_path, options, message):
    save(tmp_path, 1)
    save(tmp_path, 2, **options)
    with pytest.raises(UserError, match=message):
        RunFolder(tmp_path).newest()


def test_run_folder_with_newer_format_is_refused(tmp_path):
    assert RunFolder(tmp_path).update_record()["format"] == 1
    (tmp_path / "run.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="Upgrade lt_tts"):
        RunFolder(tmp_path).newest()


def test_failed_write_leaves_the_old_file_intact(tmp_path):
    path = save(tmp_path, 1)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"Cannot write .*step-00000001"):
            save(tmp_path, 1, more=torch.rand(1_000_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_renamed_copies_are_not_listed(tmp_path):
    managed = [checkpoint_name(5), checkpoint_name(20, "val/si_snr", -1.5)]
    for name in [*managed, "step-00000005-keep.ckpt", "best.ckpt"]:
        (tmp_path / name).touch()
    assert [path.name for _, path in list_checkpoints(tmp_path)] == managed
