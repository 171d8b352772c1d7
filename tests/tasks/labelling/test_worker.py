import importlib

import pytest

from partwise.data.errors import InputError
from partwise.tasks.labelling.worker import StoppedError, Worker

JOBS = """
import os, time

def endless(progress):
    print("noise on standard output")
    while True:
        progress("Waiting", 1, None)
        time.sleep(0.01)

def broken(progress):
    return 1 / 0

def fatal(progress):
    os._exit(1)

def process(progress):
    return os.getpid()
"""


def test_the_worker_outlasts_stopped_broken_and_fatal_jobs(tmp_path, monkeypatch):
    (tmp_path / "odd_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    jobs, worker, reports = importlib.import_module("odd_jobs"), Worker(), []

    def run(job):
        return worker.run(job, lambda *report: reports.append(report), lambda: not reports)

    first = run(jobs.process)
    with pytest.raises(StoppedError):
        run(jobs.endless)
    assert reports[0] == ("Waiting", 1, None)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run(jobs.broken)
    assert run(jobs.process) == first
    with pytest.raises(InputError, match="process ended"):
        run(jobs.fatal)
    assert run(jobs.process) != first
    worker.close()
    with pytest.raises(StoppedError):
        run(jobs.process)
