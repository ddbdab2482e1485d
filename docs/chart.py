"""Draw programs.svg from the table of whole programs in performance.md."""

import math
import re
from pathlib import Path

FOLDER = Path(__file__).parent
SERIES = (("H200 beside CuPy", "#2f7fd1"), ("two CPU cores beside NumPy", "#d9822b"))
WIDTH, TOP, ROW, PARITY, PER_DOUBLING = 680, 46, 32, 220, 82
INK = "#808080"  # it reads on light and on dark pages


def place_of(ratio: float) -> int:
    return round(PARITY + PER_DOUBLING * math.log2(ratio))


def text(x: int, y: int, words: str, anchor: str = "start", colour: str = INK) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def chart() -> str:
    page = (FOLDER / "performance.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` (?:\| [\d.]+ ){2}\| ([\d.]+)\S (?:\| [\d.]+ ){2}\| ([\d.]+)", page, re.MULTILINE)
    bottom = TOP + ROW * len(rows)
    parts = [text(PARITY + 170 * k, 18, f"■ {name}", colour=colour) for k, (name, colour) in enumerate(SERIES)]
    for tick in (1, 2, 4, 8, 16, 32):
        opacity = 1 if tick == 1 else 0.25
        parts.append(f'<path d="M{place_of(tick)} {TOP - 8}V{bottom}" stroke="{INK}" opacity="{opacity}"/>')
        parts.append(text(place_of(tick), bottom + 16, f"{tick}&#215;", "middle"))
    for index, (name, *ratios) in enumerate(rows):
        parts.append(text(PARITY - 44, TOP + ROW * index + 16, name, "end"))
        for k, (ratio, (_, colour)) in enumerate(zip(ratios, SERIES, strict=True)):
            left, right = sorted((PARITY, place_of(float(ratio))))
            y = TOP + ROW * index + 12 * k
            parts.append(f'<rect x="{left}" y="{y}" width="{right - left}" height="11" fill="{colour}"/>')
            parts.append(text(right + 4, y + 10, ratio, colour=colour))
    frame = f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}"'
    return "\n".join([f'<svg {frame} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


if __name__ == "__main__":
    (FOLDER / "programs.svg").write_text(chart(), encoding="utf-8")
