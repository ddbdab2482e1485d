"""Byte counts as people write and read them."""

import re

_PREFIXES = "kmgtp"
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)(e\d+)?\s*(?:([kmgtp])(i?)(b?)|b|bytes?)?")


def parse_bytes(text: str) -> int:
    """Read "512MiB", "2 GB" or "1.5g". kB, MB and GB are powers of 1,000; the rest, of 1,024."""
    match = _SIZE.fullmatch(text.strip().lower().replace("_", ""))
    if match is None:
        hint = " (a comma can mean a decimal point or thousands)" if "," in text else ""
        raise ValueError(f"cannot read {text!r} as a size{hint}: write it like '512MiB', '2 GB' or '1.5g'")
    digits, exponent, prefix, binary, unit = match.groups()
    scale = (1000 if unit and not binary else 1024) ** (_PREFIXES.index(prefix) + 1) if prefix else 1
    size = float(digits + (exponent or "")) * scale
    if not size < 2**63 or (not prefix and not size.is_integer()):
        raise ValueError(f"{text!r} is no possible number of bytes: add a unit, as in '1.5GiB'")
    return int(size)


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):
        if count < 1024 or unit == "EiB":
            break
        count /= 1024
    return f"{count:.4g} {unit}"
