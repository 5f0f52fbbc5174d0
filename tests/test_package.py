import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.cli.commands import ROOT, run, saved_steps, tiny


def test_a_wheel_holds_every_file_and_trains(tmp_path):
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "runs", "build", "out")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=litter)
    expected = {str(p.relative_to(source)) for p in (source / "lt_tts").rglob("*.*")}
    expected |= {f"lt_tts/{p.relative_to(source)}" for p in (source / "conf").rglob("*.*")}
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("lt_tts/")} == expected
        wheel.extractall("site")
    output = run(
        [sys.executable, "-m", "lt_tts", "train", *tiny()], PYTHONPATH=str(Path("site").absolute())
    )
    assert "site/lt_tts/data/demo" in output
    assert saved_steps("runs/melgan_stft-demo") == [4]
