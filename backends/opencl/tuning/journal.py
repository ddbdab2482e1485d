"""The tuner's record of its trials, from which a run that was stopped goes on."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from clarray.backends.support import folders

STARTED, WITHDRAWN = "started", "withdrawn"


class Outcome(NamedTuple):
    status: str  # "ok", or the kind of failure
    detail: str = ""
    seconds: float = inf
    default_seconds: float = inf  # timed in the same process; without a working default, `seconds` again


class Journal:
    """Lines of JSON, each with a trial's key and its state. A line that cannot be read is a trial to repeat."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._history: dict[str, list[Outcome]] = {}
        for line in path.read_bytes().splitlines() if path.is_file() else []:
            with suppress(ValueError, TypeError, OverflowError, RecursionError):
                key, status, detail, *times = json.loads(line)
                outcome = Outcome(str(status), str(detail), *map(float, times))
                if status != "ok" or all(0 < seconds < inf for seconds in outcome[2:]):
                    self._history.setdefault(key, []).append(outcome)

    def outcome(self, key: str) -> Outcome | None:
        history: Sequence[Outcome] = self._history.get(key, [])
        if [each.status for each in history[-2:]] == [STARTED, STARTED]:  # it may take the whole machine down
            return Outcome("crash", "the tuner itself was stopped twice during this trial")
        return history[-1] if history and history[-1].status not in (STARTED, WITHDRAWN) else None

    def record(self, key: str, outcome: Outcome) -> None:
        self._history.setdefault(key, []).append(outcome)
        folders.make_private(self._path.parent)
        with open(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            # The line break comes first, to end any line that a killed run left unfinished.
            file.write("\n" + json.dumps([key, *(outcome if outcome.status == "ok" else outcome[:2])]))
            file.flush()
            os.fsync(file.fileno())

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
