"""The `lt-tts studio` command, which serves the recording studio for one corpus."""

import argparse
import logging
from collections.abc import Sequence

from filelock import FileLock, Timeout

from lt_tts.cli.main import COMMANDS, user_path
from lt_tts.errors import UserError, import_extra
from lt_tts.files import remove_partial_files, write_error
from lt_tts.preparing.pipeline import WHISPER_WITH_TEXT, WHISPER_WITHOUT_TEXT

_LOOPBACK = "127.0.0.1"
_SHUTDOWN_TIMEOUT_SECONDS = 5

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Serve the studio until the process is stopped, and return the exit status."""
    options = _parse_arguments(arguments)
    uvicorn = import_extra("uvicorn", "studio", "The studio")
    import_extra("fastapi", "studio", "The studio")
    from lt_tts.serving.server import listen
    from lt_tts.studio.app import build_app
    from lt_tts.studio.state import Studio

    studio = Studio(options.corpus, options.whisper, options.overrides)
    workspace = studio.workspace
    with listen(_LOOPBACK, options.port, "--port") as listener:
        lock = FileLock(workspace.lock)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another studio is open on {options.corpus}. Use that one, or close it first."
            ) from None
        except OSError as error:
            raise write_error(options.corpus, error) from error
        remove_partial_files(workspace.uploads)

        config = uvicorn.Config(
            build_app(studio),
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"
        log.info("Open %s in your browser to work on %s.", address, options.corpus)
        log.info("Ctrl-C closes the studio.")
        try:
            uvicorn.Server(config).run([listener])
        finally:
            lock.release()
    return 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("lt-tts studio", description=COMMANDS["studio"])
    parser.add_argument(
        "corpus", metavar="DIR", type=user_path, help="the corpus folder, which may be new"
    )
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        help="arguments of `lt-tts train` for the clones, such as trainer.max_time=1h",
    )
    parser.add_argument(
        "--port", type=int, default=8010, help="0 chooses a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--whisper",
        metavar="NAME",
        help=f"a Whisper model's Hub id or folder (default: {WHISPER_WITH_TEXT}, or "
        f"{WHISPER_WITHOUT_TEXT} for an upload without a text)",
    )
    options = parser.parse_intermixed_args(arguments)
    for override in options.overrides:
        if "=" not in override:
            raise UserError(
                f"{override!r} is not of the form KEY=VALUE. The studio takes one folder; put "
                "quotes around a name that has spaces."
            )
    return options
