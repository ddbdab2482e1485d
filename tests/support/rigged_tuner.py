"""The tuner on a few candidates and small products, with a worker that spoils the candidates it is told to.

A plan has a word for each candidate in order: how its trial goes.
"""

import json
import os
import signal
import sys
import time

import numpy as np

from clarray._cli import main
from clarray.backends.opencl.kernels.gemm import gemm, gemm_choice, gemm_launch
from clarray.backends.opencl.tuning import trial, tuner
from clarray.backends.support import child


def rig(patch, plan, log):
    """Each worker writes its process id and its candidate's place in the plan to `log`."""
    family_for = gemm_choice.family_for

    def shortened(device, dtype):
        family = family_for(device, dtype)
        return family._replace(
            tuned_sizes=("large",), candidates=lambda *arguments: family.candidates(*arguments)[: len(plan)]
        )

    patch(gemm_choice, "family_for", shortened)
    patch(tuner, "_timed_shapes", lambda device, size: [(1, 40, 40, 40)])
    patch(tuner, "_WORKER", [sys.executable, __file__, "worker", json.dumps(plan), str(log)])


def work(plan, log):
    multiply, build = gemm.multiply_with, gemm_launch._build
    job = json.loads(sys.argv[-1])
    is_logged = False

    def spoiled(device, family, parameters, c, a, b):
        nonlocal is_logged
        place = family.candidates(device.traits, np.dtype(job["dtype"]), job["size"]).index(parameters)
        if not is_logged:
            with open(log, "a") as file:
                print(os.getpid(), place, file=file)
            is_logged = True
        word, (m, k), n = plan[place], a.shape[-2:], b.shape[-1]
        if word == "crash":
            signal.raise_signal(signal.SIGTERM)
        if word == "miscompile":
            gemm_launch._build = lambda device, signature, text, size: build(device, signature, "#error no\n", size)
        if word == "edge" and k > 1000:
            a, b = a.submatrix(0, m, 0, k - 1), b.submatrix(0, k - 1, 0, n)
        if word == "overrun":
            multiply(device, family, parameters, c._replace(offset=c.offset + 1), a, b)
        time.sleep({"hang": 1000, "slow": 0.05}.get(word, 0))
        multiply(device, family, parameters, c, a, b)

    gemm.multiply_with = spoiled
    trial._TIMING_SECONDS = 0
    child.serve(trial.work)


if __name__ == "__main__":
    role, plan, log = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    if role == "worker":
        work(plan, log)
    rig(setattr, plan, log)
    sys.exit(main(["tune", "float32"]))
