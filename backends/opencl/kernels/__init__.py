"""A folder for each family of kernels, with its text, its launches, and its routine for arrays of any size."""

from functools import cache
from importlib import resources


@cache
def text(name: str) -> str:
    """The content of the file `name`.cl, of whichever family has it."""
    files = (family / f"{name}.cl" for family in resources.files(__name__).iterdir())
    (found,) = (file for file in files if file.is_file())
    return found.read_text(encoding="utf-8")
