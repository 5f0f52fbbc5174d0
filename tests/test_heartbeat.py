"""Progress during a call that reports nothing."""

import threading

from lt_tts import heartbeat, terminal


def test_latest_fraction_is_printed_again_while_the_job_is_busy(monkeypatch):
    lines = []
    has_repeated = threading.Event()

    def record(line, **_):
        lines.append(line)
        if sum(line.startswith("Waiting: 50%") for line in lines) >= 3:
            has_repeated.set()

    monkeypatch.setattr(heartbeat, "_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(terminal, "_PROGRESS_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(terminal, "print", record, raising=False)
    threads = threading.enumerate()
    with heartbeat.steady_progress("Waiting") as report:
        report(0.5)
        assert has_repeated.wait(60)
    assert set(threading.enumerate()) <= set(threads)
