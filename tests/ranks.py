"""Real gloo processes that stay up between tests, since importing Lightning takes seconds."""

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
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _serve(connection, environment):
    os.environ.update(environment)
    faulthandler.register(signal.SIGUSR2)
    os.chdir(tempfile.mkdtemp())
    while call := connection.recv():
        function, arguments, options = call
        try:
            reply = True, function(*arguments, **options)
        except Exception:
            reply = False, traceback.format_exc()
        connection.send_bytes(pickle.dumps(reply))


class Ranks:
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
            return self._results()
        except BaseException:
            self.__exit__()  # the others may be stuck in a collective
            raise

    def _results(self):
        """In the order they come, since one rank's error leaves the others waiting for it."""
        waiting = {connection: rank for rank, (_, connection) in enumerate(self._workers)}
        results = {}
        while waiting:
            if not (ready := wait(waiting, timeout=90)):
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
            ours, theirs = context.Pipe()
            own = shared | {"LOCAL_RANK": str(rank), "TEST_RANKS": str(self.count)}
            process = context.Process(target=_serve, args=(theirs, own))
            process.start()
            self._workers.append((process, ours))
