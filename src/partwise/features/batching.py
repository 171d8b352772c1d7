"""Joining the calls that several threads make to a device that does one job at a time."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class _Request:
    inputs: np.ndarray
    outputs: np.ndarray | None = None


class Batcher:
    """Calls ``run`` on stacks of arrays. Those of one shape that queue up meanwhile go together.

    No call waits for company, so a lone thread loses nothing.
    """

    def __init__(self, run: Callable[[np.ndarray], np.ndarray]) -> None:
        self._run = run
        self._waiting: list[_Request] = []
        self._busy = False
        self._changed = threading.Condition()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        request = _Request(inputs)
        with self._changed:
            self._waiting.append(request)
            try:
                self._changed.wait_for(lambda: request.outputs is not None or not self._busy)
            finally:
                self._waiting.remove(request)
            if request.outputs is not None:
                return request.outputs
            unserved = (other for other in self._waiting if other.outputs is None)
            others = [other for other in unserved if other.inputs.shape[1:] == inputs.shape[1:]]
            self._busy = True
        try:
            outputs = self._run(np.concatenate([inputs, *(other.inputs for other in others)]))
            done = len(inputs)
            for other in others:
                other.outputs = outputs[done : done + len(other.inputs)]
                done += len(other.inputs)
            return outputs[: len(inputs)]
        finally:
            # After a failure the others are still waiting, and try for themselves.
            with self._changed:
                self._busy = False
                self._changed.notify_all()
