"""A second process for long jobs.

In a thread, training would hold the interpreter's lock between its kernels, and every answer to a
dragged point would queue behind it. `multiprocessing` would run the caller's script again.
"""

import io
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from partwise.data.errors import InputError
from partwise.data.progress import Progress
from partwise.model.locator import Locator
from partwise.storage.records import from_records, to_records

Result = TypeVar("Result")

#: Ctrl-C reaches both processes, and it is for the parent to end this one.
_START = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"from {__name__} import serve; serve()"
)
_REPORT_SECONDS = 0.1


class StoppedError(Exception):
    """The job was no longer wanted."""


class Worker:
    """Runs one job at a time, in a process that ends when this one does, however that happens."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._closed = False

    def run(
        self, job: Callable[[Progress], Result], progress: Progress, wanted: Callable[[], bool]
    ) -> Result:
        """The result of a picklable ``job``, which stops soon after it is no longer ``wanted``."""
        process = self._started()
        assert process.stdin and process.stdout
        try:
            _send(process.stdin, job)
            while (answer := pickle.load(process.stdout))[0] == "progress":
                progress(*answer[1])
                if not wanted():
                    _send(process.stdin, None)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._end()
            if self._closed:
                raise StoppedError from None
            raise InputError(
                "The learning process ended, perhaps for lack of memory. Close other programs."
            ) from None
        if answer[0] == "error":
            raise answer[1]
        return answer[1]

    def close(self) -> None:
        self._closed = True
        self._end()

    def _started(self) -> "subprocess.Popen[bytes]":
        with self._starting:
            if self._closed:
                raise StoppedError
            if self._process is None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                )
            return self._process

    def _end(self) -> None:
        with self._starting:
            process, self._process = self._process, None
        if process is not None:
            # Leaving the block closes the pipes, which may hold bytes that nobody will read.
            with suppress(OSError), process:
                process.kill()


def serve() -> None:
    """The worker's side: run each job that arrives, and stop the current one on a None."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logging.getLogger("partwise").addHandler(logging.NullHandler())
    jobs: SimpleQueue[Callable[[Progress], object]] = SimpleQueue()
    stop, sending, reported = threading.Event(), threading.Lock(), 0.0

    def listen() -> None:
        try:
            while True:
                if (job := pickle.load(sys.stdin.buffer)) is None:
                    stop.set()
                else:
                    stop.clear()
                    jobs.put(job)
        finally:
            os._exit(0)

    def answer(kind: str, content: object) -> None:
        with sending, suppress(BrokenPipeError):
            _send(answers, (kind, content))

    def progress(stage: str, done: float, total: float | None) -> None:
        nonlocal reported
        if stop.is_set():
            raise StoppedError
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            answer("progress", (stage, done, total))

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            answer("result", jobs.get()(progress))
        except (InputError, StoppedError) as error:
            answer("error", error)
        except Exception:
            answer("error", RuntimeError(traceback.format_exc()))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A locator travels as its model file holds it, without what it has cached."""
        return (_restored, to_records(value)) if isinstance(value, Locator) else NotImplemented


def _restored(*stored: Any) -> object:
    return from_records(*stored)[-1]


def _send(pipe: IO[bytes], message: object) -> None:
    _Pickler(content := io.BytesIO()).dump(message)
    pipe.write(content.getbuffer())
    pipe.flush()
