"""`exp`, `erf` and their kin on a CPU. PoCL's scalar forms take up to ten times as long as the C library's."""

import re
import sys

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.driver.traits import Traits
from clarray.ops.ir.dtypes import DType

_INTRINSICS = ("exp", "exp2", "log", "log2", "log10", "sin", "cos", "pow")  # which LLVM turns into calls of the library
_OTHERS = (
    "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "expm1", "log1p", "cbrt",
    "hypot", "erf", "erfc", "lgamma", "tgamma",
)  # fmt: skip
_CALL = re.compile(rf"\b({'|'.join(_INTRINSICS + _OTHERS)})(32|64)?\(")
_RENAMED = re.compile(r"\b(scalar_(float|double)_([a-z0-9]+?)(32|64)?)\(")

# PoCL links kernels with the C library, but its compiler takes no declaration without a body. So the body is a jump.
# That needs a function which is never inlined, and has been tried only with this compiler.
_JUMP = """\
#if __clang_major__ == 14 && defined(__x86_64__)
static __attribute__((naked, noinline, const)) {kind} {name}({parameters}) {{ __asm__("jmp {in_c}@PLT"); }}
#else
#define {name} {builtin}
#endif
"""


def renamed(code: str, dtype: DType) -> str:
    """An operation's C, with calls of functions that `definitions` gives."""
    is_real = dtype.kind == "f" and dtype.itemsize >= 4
    return _CALL.sub(rf"scalar_{types.value_type(dtype)}_\g<0>", code) if is_real else code


def definitions(source: str, traits: Traits) -> str:
    has_library = traits.platform == "Portable Computing Language" and sys.platform == "linux"
    text = ""
    for name, kind, function, bits in dict.fromkeys(_RENAMED.findall(source)):
        builtin, in_c = function + bits, function + "f" * (kind == "float")
        if has_library and function in _OTHERS:
            parameters = f"{kind} x" + f", {kind} y" * (function in ("atan2", "hypot"))
            text += _JUMP.format(kind=kind, name=name, parameters=parameters, in_c=in_c, builtin=builtin)
        else:
            text += f"#define {name} {f'__builtin_{in_c}' if has_library else builtin}\n"
    return text
