"""Nested sampling by dynesty: `python -m benchmarks.peers.dynesty_fit CASE DATA.json SEED`.

Prints the log evidence, its standard error and the CPU seconds, which leave out numba's compiling.
"""

import json
import math
import sys
import time
from pathlib import Path

import dynesty
import numba
import numpy as np
from scipy.special import ndtri

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


def period(data):
    t, y = data["t"], data["y"]

    @numba.njit
    def log_likelihood(p):
        angle = 2 * math.pi * p[0] * t
        residual = (y - p[1] * np.sin(angle) - p[2] * np.cos(angle)) / p[3]
        return -0.5 * (residual**2).sum() - len(y) * (math.log(p[3]) + LOG_ROOT_2_PI)

    def prior(u):
        return np.array([0.02 + 1.48 * u[0], 2 * ndtri(u[1]), 2 * ndtri(u[2]), ndtri((1 + u[3]) / 2)])

    return log_likelihood, prior, 4


def eggbox(data):
    top = float(data["top"])
    return numba.njit(lambda p: (2 + math.cos(p[0] / 2) * math.cos(p[1] / 2)) ** 5), lambda u: top * u, 2


def label_switching(data):
    y = data["y"]

    @numba.njit
    def log_likelihood(mu):
        total = 0.0
        for value in y:
            a, b, c = -0.5 * (value - mu[0]) ** 2, -0.5 * (value - mu[1]) ** 2, -0.5 * (value - mu[2]) ** 2
            top = max(a, b, c)
            total += top + math.log(math.exp(a - top) + math.exp(b - top) + math.exp(c - top))
        return total - len(y) * (math.log(3) + LOG_ROOT_2_PI)

    return log_likelihood, lambda u: 5 * ndtri(u), 3


def two_modes(data):
    first, second, shift = data["first"], data["second"], float(data["shift"])

    @numba.njit
    def log_likelihood(x):
        narrow = shift - 0.5 * (((x - first) / 0.25) ** 2).sum() - len(x) * math.log(0.25)
        wide = -0.5 * (((x - second) / 0.4) ** 2).sum() - len(x) * math.log(0.4)
        return np.logaddexp(narrow, wide) - len(x) * LOG_ROOT_2_PI

    return log_likelihood, lambda u: 3 * ndtri(u), len(first)


def main(case, data_file, seed):
    data = {name: np.array(value) for name, value in json.loads(Path(data_file).read_bytes()).items()}
    models = {model.__name__: model for model in (period, eggbox, label_switching, two_modes)}
    log_likelihood, prior, dimension = models[case](data)
    log_likelihood(prior(np.full(dimension, 0.5)))
    start = time.process_time()
    sampler = dynesty.NestedSampler(
        log_likelihood, prior, dimension, nlive=500, sample="rwalk", rstate=np.random.default_rng(int(seed))
    )
    sampler.run_nested(print_progress=False)
    results = sampler.results
    print(json.dumps([results.logz[-1], results.logzerr[-1], time.process_time() - start]))


if __name__ == "__main__":
    main(*sys.argv[1:])
