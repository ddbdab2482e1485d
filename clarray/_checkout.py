"""Importing from a clone without symbolic links, as on Windows, where `ops` and `backends` are small text files."""

import os
import sys

_FOLDER = os.path.dirname(__file__)

if os.path.isfile(os.path.join(_FOLDER, "ops")):
    sys.modules["clarray"].__path__.append(os.path.dirname(_FOLDER))  # the folders that the links stand for
