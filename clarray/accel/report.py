"""What ran on the device and what in NumPy, by source line."""

import ast
import linecache
import os
import textwrap

from clarray.accel import sites

_HEADINGS = ("line", "ran on", "runs", "seconds", "MB up", "MB down", "code", "why")
_NUMBERS = range(2, 6)
_LEAST_SECONDS = 1e-3
_MOST_HOST_ROWS = 20


def _row(site: sites.Site, place: str, tally: sites.Tally) -> tuple[str, ...]:
    first, name = site.node.lineno, os.path.basename(site.filename)
    lines = f"{first}-{tally.last_line}" if tally.last_line > first else f"{first}"
    is_cell = site.filename.startswith("<") or "ipykernel" in site.filename
    code = linecache.getline(site.filename, first).strip()
    moved = [f"{count / 1e6:.1f}" if place == "device" else "" for count in (tally.bytes_up, tally.bytes_down)]
    where = lines if is_cell else f"{name}:{lines}"
    shown = code if len(code) <= 40 else f"{code[:37]}..."
    return where, place, str(tally.runs), f"{tally.seconds:.3f}", *moved, shown, textwrap.shorten(tally.reason, 160)


def _is_users_statement(site: sites.Site) -> bool:
    """A notebook puts neighbouring statements under an `if True`, which would repeat the first one's row."""
    is_group = isinstance(site.node, ast.If) and isinstance(site.node.test, ast.Constant)
    return type(site) is sites.Statement and not is_group


class Report:
    """A table of the regions that ran on the device, and of the slowest statements that ran in NumPy."""

    def __init__(self) -> None:
        statements = filter(_is_users_statement, sites.every_site)
        slowest = sorted(statements, key=lambda each: -each.on_host.seconds)[:_MOST_HOST_ROWS]
        found = [(each, "host", each.on_host) for each in slowest if each.on_host.seconds >= _LEAST_SECONDS]
        found += [(each, "device", each.on_device) for each in sites.every_site if each.on_device.runs]
        found.sort(key=lambda entry: (entry[0].filename, entry[0].node.lineno))
        self.rows = [_row(*entry) for entry in found]
        runs = sum(each.on_device.runs for each in sites.every_site)
        on_device = f"{runs} {'region' if runs == 1 else 'regions'} ran on {sites.settings.device_name}"
        self.title = f"clarray.accel: {on_device if runs else 'everything ran in NumPy'}"

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(_HEADINGS, *self.rows, strict=True)]
        lines = [
            "  ".join((str.rjust if k in _NUMBERS else str.ljust)(cell, widths[k]) for k, cell in enumerate(row))
            for row in ((_HEADINGS, *self.rows) if self.rows else ())
        ]
        return "\n".join([self.title, *map(str.rstrip, lines)])

    def _repr_html_(self) -> str:
        from clarray._display.markup import frame, row, tag

        def cells(name: str, texts: tuple[str, ...]) -> str:
            styles = ("left", "left", "", "", "", "", "left code", "left wrap")
            return tag("tr", [tag(name, text, css=css) for text, css in zip(texts, styles, strict=True)])

        body = tag("tbody", [cells("td", each) for each in self.rows])
        table = tag("div", tag("table", tag("thead", cells("th", _HEADINGS)), body), css="scroll")
        return frame(row(self.title), table if self.rows else "")
