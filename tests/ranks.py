"""Real gloo processes that stay up between tests, since importing Lightning takes seconds."""

import multiprocessing
import os
import pickle
import socket
import tempfile
import traceback


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _serve(connection, environment):
    os.environ.update(environment)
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
            return [self._result(connection) for _, connection in self._workers]
        except BaseException:
            self.__exit__()  # the others may be stuck in a collective
            raise

    @staticmethod
    def _result(connection):
        assert connection.poll(90), "a rank hangs"
        succeeded, result = pickle.loads(connection.recv_bytes())
        assert succeeded, result
        return result

    def _start(self):
        context = multiprocessing.get_context("spawn")
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "NODE_RANK": "0"}
        for rank in range(self.count):
            ours, theirs = context.Pipe()
            own = shared | {"LOCAL_RANK": str(rank), "TEST_RANKS": str(self.count)}
            process = context.Process(target=_serve, args=(theirs, own))
            process.start()
            self._workers.append((process, ours))
