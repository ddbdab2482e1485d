"""From Python's syntax tree and the types of a call to a loop tree. `ops.loops.translate` is the way in."""
