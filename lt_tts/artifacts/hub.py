"""Downloading files from the Hugging Face Hub with progress, and finding them again offline."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lt_tts.heartbeat import steady_progress


def download_file(repository: str, file: str, revision: str | None = None) -> Path:
    """Download a file into the Hub's cache, unless it is there, and return its path.

    The client's errors are passed on. Their classes differ between its releases.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import tqdm

    with ExitStack() as stack:
        reports: list[Callable[[float], None]] = []

        class Bar(tqdm):
            """Takes the place of the client's own bar, which it creates once a transfer begins."""

            def __init__(self, total: int | None = None, initial: int = 0, **options: Any) -> None:
                super().__init__(total=total, initial=initial, disable=True)
                self._size = total
                # Xet has a second bar, for the bytes that are written. It lags behind this one.
                self._is_shown = options.get("position", 0) == 0
                if self._is_shown and not reports:
                    size = f" ({total / 1e6:.0f} MB)" if total and total >= 1e6 else ""
                    description = f"Downloading {Path(file).name} from {repository}{size}"
                    reports.append(stack.enter_context(steady_progress(description)))

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                if self._is_shown and self._size:
                    reports[0](min(self.n / self._size, 1))

        return Path(hf_hub_download(repository, file, revision=revision, tqdm_class=Bar))


def find_cached_files(repository: str, pattern: str) -> list[Path]:
    """Return the downloaded files of any commit that match a glob pattern, the newest first.

    The client itself looks only at the latest commit that it has seen. That lacks the files that
    were downloaded before the repository last changed.
    """
    from huggingface_hub import constants

    # This is the cache's documented layout. The client's function for it imports an HTTP stack.
    name = f"models--{repository.replace('/', '--')}"
    paths = Path(constants.HF_HUB_CACHE, name, "snapshots").glob(f"*/{pattern}")
    existing = [path for path in paths if path.is_file()]
    return sorted(existing, key=lambda path: path.lstat().st_mtime, reverse=True)
