"""A pool of real distributed processes. They are reused, as importing Lightning takes seconds."""

import faulthandler
import multiprocessing
import os
import pickle
import signal
import socket
import tempfile
import time
import traceback
from multiprocessing.connection import wait


def free_port():
    """Return a TCP port that is currently free on the loopback address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _serve(connection, environment):
    """Run in a rank's process: call each function that arrives, and send back its result."""
    os.environ.update(environment)
    faulthandler.register(signal.SIGUSR2)
    os.chdir(tempfile.mkdtemp())
    while True:
        function, arguments, options = connection.recv()
        try:
            reply = (True, function(*arguments, **options))
        except Exception:
            reply = (False, traceback.format_exc())
        connection.send_bytes(pickle.dumps(reply))


class Ranks:
    """A context manager that runs functions on `count` ranks, which start on first use."""

    def __init__(self, count):
        self.count = count
        self._workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process, _connection in self._workers:
            process.kill()
            process.join()
        self._workers = []

    def run(self, function, *arguments, **options):
        """Call `function` on every rank, and return each rank's result."""
        if not self._workers:
            self._start()
        try:
            for _, connection in self._workers:
                connection.send((function, arguments, options))
            return self._collect_results()
        except BaseException:
            self.__exit__()  # The other ranks may be stuck in a collective.
            raise

    def _collect_results(self):
        """Read the results as they arrive, as an error on one rank leaves the others waiting."""
        waiting = {connection: rank for rank, (_, connection) in enumerate(self._workers)}
        results = {}
        while waiting:
            ready = wait(waiting, timeout=90)
            if not ready:
                self._print_stacks()
                raise AssertionError(f"ranks {list(waiting.values())} hang; see their stderr")
            rank = waiting.pop(ready[0])
            succeeded, results[rank] = pickle.loads(ready[0].recv_bytes())
            assert succeeded, f"rank {rank}: {results[rank]}"
        return [results[rank] for rank in range(self.count)]

    def _print_stacks(self):
        for process, _ in self._workers:
            os.kill(process.pid, signal.SIGUSR2)
            time.sleep(1)

    def _start(self):
        context = multiprocessing.get_context("spawn")
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "NODE_RANK": "0"}
        for rank in range(self.count):
            parent_connection, child_connection = context.Pipe()
            environment = shared | {"LOCAL_RANK": str(rank), "TEST_RANKS": str(self.count)}
            process = context.Process(target=_serve, args=(child_connection, environment))
            process.start()
            self._workers.append((process, parent_connection))
