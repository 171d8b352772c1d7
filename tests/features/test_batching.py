import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from partwise.features.batching import Batcher


@pytest.mark.parametrize("first_batch_fails", [False, True])
def test_calls_that_queue_up_run_together_by_shape(first_batch_fails):
    batches, started, go = [], threading.Event(), threading.Event()

    def negate(stack):
        batches.append(stack.shape)
        started.set()
        go.wait()
        if first_batch_fails and len(batches) == 2:
            raise MemoryError
        return -stack

    batcher = Batcher(negate)
    stacks = [np.full((1 + n % 2, 3 if n < 4 else 5), n) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(batcher, stacks[0])]
        started.wait()
        futures += [pool.submit(batcher, stack) for stack in stacks[1:]]
        while len(batcher._waiting) < 5:
            time.sleep(0.001)
        go.set()
    served = [pair for pair in zip(futures, stacks, strict=True) if not pair[0].exception()]
    assert len(served) == 6 - first_batch_fails
    assert all(np.array_equal(future.result(), -stack) for future, stack in served)
    assert first_batch_fails or sorted(batches) == [(1, 3), (3, 5), (5, 3)]
