"""espeak-ng in an environment whose path is too long for its own buffer."""

import os
import shutil
import sys
from pathlib import Path

import espeakng_loader
import pytest

from lt_tts.text.espeak import piper_phonemes
from lt_tts.text.phonemes import load_backend
from tests.cli.commands import ROOT, run

pytestmark = pytest.mark.slow

PROGRAM = """
from lt_tts.text import espeak, phonemes
print(espeak.piper_phonemes("Hello.", "en"), phonemes.load_backend("de").phonemize(["Tag"]))
"""


def test_long_path_works_unless_the_temporary_folder_is_long_too():
    packages = Path("x" * 170).absolute()
    shutil.copytree(Path(espeakng_loader.__file__).parent, packages / "espeakng_loader")
    command = [sys.executable, "-X", "utf8", "-c", PROGRAM]
    import_path = os.pathsep.join([str(packages), str(ROOT)])
    Path("temporary").mkdir()

    output = run(command, PYTHONPATH=import_path, TMPDIR=str(Path("temporary").absolute()))
    assert output == f"{piper_phonemes('Hello.', 'en')} {load_backend('de').phonemize(['Tag'])}\n"
    assert not any(Path("temporary").iterdir())
    output = run(command, status=1, PYTHONPATH=import_path, TMPDIR=str(packages))
    assert "that path is longer than 159 bytes" in output
