"""A compiler with faults, for new processes and their children. STANDIN_FAULT names the fault."""

import os
import re
import time

import pyopencl as cl


def _abort(source):
    os.write(2, b"LLVM ERROR: Cannot select\n")
    os.abort()


def _grow(source):
    held = []
    while len(held) < 100:  # bounded, in case nothing stops it
        held.append(os.urandom(1 << 10) * (1 << 14))
        time.sleep(0.01)


def _loop(source):
    while True:
        pass


# For each fault, the sources that it strikes and what it makes of them.
FAULTS = {
    "abort on wide vectors": (r"\b(float8|float16|double4|double8) \*", _abort),
    "miscompile forced inlining": (r"\A(?!.*\n#define INLINE static)", lambda source: source.replace("tanh(", "sinh(")),
    "miscompile float64": ("cl_khr_fp64", lambda source: source.replace("tanh(", "sinh(")),
    "miscompile": ("", lambda source: source.replace("exp(", "exp2(")),
    "reject scans": ("void scan", lambda source: source.replace("KERNEL void", "#error no scans\nKERNEL void")),
    "abort on scans": ("void scan", _abort),
    "hang on scans": ("void scan", lambda source: time.sleep(1000)),
    "abort": ("", _abort),
    "hang": ("", lambda source: time.sleep(1000)),
    "loop": ("", _loop),
    "grow": ("", _grow),
    "too old": ("", lambda source: "#error unknown target CPU 'generic'\n"),
}


def install():
    pattern, spoil = FAULTS[os.environ["STANDIN_FAULT"]]
    create = cl.Program.__init__

    def spoiled(program, context, *arguments):
        if len(arguments) == 1 and re.search(pattern, arguments[0]):
            arguments = [spoil(arguments[0])]
        create(program, context, *arguments)

    cl.Program.__init__ = spoiled
