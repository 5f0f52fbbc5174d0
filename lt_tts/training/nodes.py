"""What the machines of one run agree on before it trains: the checkpoint, and the data.

Each machine may have its own run folder, cache and copy of the corpus. The ranks meet in the
launcher's key-value store, and not in a process group, whose timeout would end a run in which one
machine takes an hour longer than another to index the corpus.
"""

import json
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from torch.distributed import DistError, PrefixStore, Store, TCPStore

from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.errors import UserError
from lt_tts.files import write_error
from lt_tts.files.ownership import file_digest
from lt_tts.training.launch import get_global_rank

# A rank is waited for as long as it shows signs of life. Without any, it gets torch's usual time.
_MAX_SILENCE = timedelta(minutes=30)
_HEARTBEAT_SECONDS = 5.0
_POLL_SECONDS = 0.1
_SECONDS_BEFORE_NOTICE = 30.0
# The store refuses values of more than 8 MB.
_CHUNK_BYTES = 1 << 22

log = logging.getLogger(__name__)


class Nodes:
    """The machines of a run. This base class is for one machine, whose ranks share their files."""

    def share(self, find: Callable[[], ModelFile | None]) -> ModelFile | None:
        """Return the checkpoint that `find` gives on rank 0. All ranks must call this."""
        return find()

    def require_same(self, facts: Mapping[str, Any]) -> None:
        """Wait for all ranks, and raise a `UserError` unless their facts, as JSON, are equal."""


class _SeveralNodes(Nodes):
    """Machines that share nothing but a store.

    Args:
        store: The store that all ranks reach.
        rank: This process's global rank.
        world_size: The number of ranks.
        folder: A temporary folder for copies of rank 0's checkpoints.
    """

    def __init__(self, store: Store, rank: int, world_size: int, folder: Path) -> None:
        self._store = store
        self._rank = rank
        self._world_size = world_size
        self._folder = folder
        self._round = 0
        self._has_met = threading.Event()
        threading.Thread(target=self._show_life, daemon=True).start()

    def share(self, find: Callable[[], ModelFile | None]) -> ModelFile | None:
        saved = find() if self._rank == 0 else None
        offer = [str(saved.path.resolve()), _hash_file(saved.path)] if saved else None
        offer = self._exchange("checkpoint", offer)[0]
        if offer is None:
            return None
        path = Path(offer[0])
        is_lacking = self._rank != 0 and _hash_file(path) != offer[1]
        if any(self._exchange("lacking", is_lacking)):
            path = self._transfer(path, is_lacking)
        return saved or ModelFile(path, read_checkpoint(path))

    def require_same(self, facts: Mapping[str, Any]) -> None:
        first, *others = self._exchange("facts", facts)
        self._has_met.set()
        for rank, other in enumerate(others, start=1):
            differences = [
                f"  {name}: {first.get(name)} on rank 0, {other.get(name)} on rank {rank}"
                for name in first | other
                if first.get(name) != other.get(name)
            ]
            if differences:
                raise _disagreement("\n".join(differences))

    def report_failure(self, error: BaseException) -> None:
        """Tell the ranks that wait for this one why it has ended."""
        if not self._has_met.is_set():
            self._has_met.set()
            with suppress(DistError):
                message = f"Rank {self._rank} has ended: {str(error) or type(error).__name__}"
                self._store.compare_set("failure", "", message)

    def _transfer(self, path: Path, is_lacking: bool) -> Path:
        """Copy rank 0's file to the ranks that lack it, and return where this rank has it."""
        keys: list[str] = []
        if self._rank == 0:
            with path.open("rb") as file:
                for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                    keys.append(f"{self._round}/chunk/{len(keys)}")
                    self._store.set(keys[-1], chunk)  # type: ignore[arg-type]
        sent_keys = self._exchange("sent", keys)[0]
        if is_lacking:
            path = self._folder / f"{self._round}-{path.name}"
            try:
                with path.open("wb") as copy:
                    copy.writelines(map(self._store.get, sent_keys))
            except OSError as error:
                raise write_error(path, error) from error
        self._exchange("received", None)
        for key in keys:
            self._store.delete_key(key)
        return path

    def _exchange(self, topic: str, value: Any) -> list[Any]:
        """Publish a value, and return that of every rank, however long the others take."""
        self._round += 1
        self._store.set(f"{self._round}/{self._rank}", json.dumps([topic, value]))
        values = []
        for rank in range(self._world_size):
            other_topic, other_value = json.loads(self._wait_for(rank))
            if other_topic != topic:
                raise _disagreement("  only some of them can continue the run")
            values.append(other_value)
        return values

    def _wait_for(self, rank: int) -> bytes:
        key = f"{self._round}/{rank}"
        start = last_sign = time.monotonic()
        beats = 0
        has_noticed = False
        while not self._store.check([key]):
            if self._store.check(["failure"]):
                raise UserError(self._store.get("failure").decode())
            now = time.monotonic()
            current_beats = self._store.add(f"alive/{rank}", 0)
            if current_beats != beats:
                beats = current_beats
                last_sign = now
            if now - last_sign > _MAX_SILENCE.total_seconds():
                raise UserError(f"Rank {rank} has not answered. See the output on its machine.")
            if now - start > _SECONDS_BEFORE_NOTICE and not has_noticed:
                log.info("Waiting for rank %d, which is starting or preparing its corpus.", rank)
                has_noticed = True
            time.sleep(_POLL_SECONDS)
        return self._store.get(key)

    def _show_life(self) -> None:
        with suppress(DistError):
            while not self._has_met.wait(_HEARTBEAT_SECONDS):
                self._store.add(f"alive/{self._rank}", 1)


@contextmanager
def join_nodes(num_nodes: int) -> Iterator[Nodes]:
    """Connect to the other machines of a run that torchrun or srun has started, if it has any."""
    if num_nodes == 1:
        yield Nodes()
        return
    cluster = TorchElasticEnvironment() if "LOCAL_RANK" in os.environ else SLURMEnvironment()
    rank = get_global_rank()
    # torchrun hosts the store itself. Otherwise, the process group later joins this one.
    is_host = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    store = TCPStore(
        cluster.main_address,
        cluster.main_port,
        is_master=is_host,
        timeout=_MAX_SILENCE,
        wait_for_workers=False,
        multi_tenant=True,
    )
    prefix = f"lt_tts/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    with tempfile.TemporaryDirectory() as folder:
        nodes = _SeveralNodes(PrefixStore(prefix, store), rank, cluster.world_size(), Path(folder))
        try:
            yield nodes
        except BaseException as error:
            nodes.report_failure(error)
            raise


def _hash_file(path: Path) -> str | None:
    """Return a digest of a file's content, or None if this machine cannot read it."""
    try:
        return file_digest(path)
    except OSError:
        return None


def _disagreement(details: str) -> UserError:
    return UserError(
        f"The machines of this run have read different corpora or settings:\n{details}\nGive each "
        "the same command and a complete copy of the corpus, which may be at another path."
    )
