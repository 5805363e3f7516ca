"""One engine on one case: `python -m benchmarks.peers ENGINE CASE DATA.npz`.

Each line of input asks for a run, and is answered by a line with its timings. A run that outlasts its cap
ends the process with SIGALRM, since native code cannot be stopped otherwise.
"""

import functools
import json
import os
import signal
import sys

import numpy as np

from benchmarks.peers import engines


def main(engine: str, case: str, data_file: str) -> None:
    # Whatever a peer prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    data = {name: array if array.ndim else array.item() for name, array in np.load(data_file).items()}
    prepare = functools.cache(getattr(engines, engine)(case, data))
    for request in map(json.loads, sys.stdin):
        sample, compile_seconds = prepare(request["metric"])
        signal.setitimer(signal.ITIMER_REAL, request["cap"])
        draws, seconds = sample(request["seed"])
        signal.setitimer(signal.ITIMER_REAL, 0)
        np.savez(request["file"], **draws)
        print(json.dumps([seconds, compile_seconds]), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
