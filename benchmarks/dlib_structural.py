"""dlib's structural SVM on a problem whose oracle lives in the parent process.

benchmarks/kumar2009.py starts this under an interpreter that has dlib, and the two exchange
arrays over its standard input and output. The arguments are the most CPU seconds and the size of
dlib's cache. Each positive and each negative image is one sample with two labels: paying no loss,
and paying its hinge. dlib has no free bias, so the bias is a last feature, and the others are
centred so that it is small.
"""

import resource
import sys
import time

import dlib
import numpy as np


def receive(count: int) -> np.ndarray:
    return np.frombuffer(sys.stdin.buffer.read(8 * count))


class Problem:
    epsilon = 1e-9  # the parent stops this process when the primal is good enough
    max_cache_size = int(sys.argv[2])

    def __init__(self) -> None:
        samples, dimensions, penalty = receive(3)
        self.num_samples, self.num_dimensions = int(samples), int(dimensions)
        # dlib averages the losses that objective (8) adds.
        self.C = penalty * samples
        self._nothing = dlib.vector(self.num_dimensions)
        self._asked: tuple[float, ...] | None = None

    def get_truth_joint_feature_vector(self, index: int) -> "dlib.vector":
        return self._nothing

    def separation_oracle(self, index: int, weights: "dlib.vector") -> tuple[float, "dlib.vector"]:
        # Reading all of a dlib vector is slow, so a few entries tell whether it has changed.
        mark = tuple(weights[i] for i in (0, self.num_dimensions // 2, self.num_dimensions - 1))
        if mark != self._asked:
            self._asked, point = mark, np.array(weights)
            sys.stdout.buffer.write(np.r_[time.process_time(), point].tobytes())
            sys.stdout.buffer.flush()
            self._rows = receive(self.num_samples * len(point)).reshape(self.num_samples, -1)
            self._violated = 1 + self._rows @ point > 0
        if self._violated[index]:
            return 1.0, dlib.vector(self._rows[index].tolist())
        return 0.0, self._nothing


if __name__ == "__main__":
    # dlib may work on its cache for minutes without asking the parent anything.
    resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[1]),) * 2)
    dlib.solve_structural_svm_problem(Problem())
