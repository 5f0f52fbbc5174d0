"""The trained codec that the tests share."""

import pytest

from tests.codec.recipes import train_codec


@pytest.fixture(scope="session")
def codec_run(tmp_path_factory):
    """Return the folder of a tiny DAC's finished run. Tests must not modify it."""
    folder = tmp_path_factory.mktemp("codec") / "run"
    train_codec("codec", f"run_dir={folder}", "samples.count=1")
    return folder
