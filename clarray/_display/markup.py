"""HTML in which all text is escaped, and the frame that every display shares."""

from collections.abc import Iterable
from html import escape

# Colours are the page's own or translucent, so they suit any theme without asking which it is.
_STYLE = """
.clarray { --line: #8886; --tint: #8881; font: 13px/1.5 system-ui, sans-serif; max-width: 860px; margin: 4px 0 }
.clarray .ca-blue { --hue: #3d8bea } .clarray .ca-green { --hue: #22a377 } .clarray .ca-orange { --hue: #e08a1e }
.clarray .ca-purple { --hue: #a06ee1 } .clarray .ca-red { --hue: #e0566b } .clarray .ca-grey { --hue: #8b929c }
.clarray .ca-row { display: flex; flex-wrap: wrap; gap: 2px 14px; align-items: baseline; margin-bottom: 6px }
.clarray .ca-dim { opacity: .72 }
.clarray .ca-code, .clarray pre { font-family: ui-monospace, Menlo, Consolas, monospace; font-size: 12px }
.clarray .ca-chip { padding: 0 8px; border-radius: 10px; white-space: nowrap;
  background: color-mix(in srgb, var(--hue) 24%, transparent) }
.clarray .ca-key::before { content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 6px;
  border-radius: 2px; background: var(--hue) }
.clarray .ca-scroll { overflow-x: auto; margin-bottom: 6px }
.clarray svg { display: block; max-width: none }
.clarray svg text { fill: currentColor; font-size: 12px }
.clarray .ca-solid { fill: var(--hue) }
.clarray .ca-box { fill: var(--hue); fill-opacity: .16; stroke: var(--hue) }
.clarray .ca-band { fill: var(--tint) }
.clarray .ca-rule { stroke: var(--line); stroke-width: .5 }
.clarray .ca-edge { fill: none; stroke: #888; stroke-width: 1.2 }
.clarray g[onclick] { cursor: pointer } .clarray g[onclick]:hover .ca-box { fill-opacity: .3 }
.clarray table { border-collapse: collapse; margin: 0; width: auto; table-layout: auto; color: inherit;
  font-size: inherit; font-variant-numeric: tabular-nums }
.clarray table tr { background: none !important }
.clarray table th, .clarray table td { padding: 1px 10px; text-align: right; border: 0; white-space: nowrap }
.clarray table th { font-weight: normal; opacity: .72 }
.clarray table thead tr { border-bottom: 1px solid var(--line) }
.clarray table .ca-left { text-align: left }
.clarray table .ca-wrap { white-space: normal; min-width: 10em }
.clarray details { border-top: 1px solid var(--line); padding: 3px 0 }
.clarray summary { cursor: pointer; display: list-item } .clarray summary > * { margin-right: 12px }
.clarray pre { max-height: 360px; overflow: auto; margin: 2px 0 8px; padding: 8px 10px; border-radius: 4px;
  white-space: pre; color: inherit; background: var(--tint) }
"""


class Markup(str):
    """Text that is HTML already."""


Content = str | Iterable["Content"]


def _html(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content)
    return "".join(map(_html, content))


def tag(name: str, *content: Content, css: str = "", **attributes: str | float) -> Markup:
    """An element. `css` lists its classes without their prefix; underscores in attributes stand for hyphens."""
    if css:
        attributes["class"] = " ".join(f"ca-{each}" for each in css.split())
    texts = {key: f"{value:.1f}" if isinstance(value, float) else str(value) for key, value in attributes.items()}
    pairs = "".join(f' {key.replace("_", "-")}="{escape(text)}"' for key, text in texts.items())
    return Markup(f"<{name}{pairs}>{_html(content)}</{name}>")


def frame(*content: Content) -> str:
    # MathJax would otherwise typeset what lies between two dollar signs.
    return f'<div class="clarray tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>{_html(content)}</div>'


def row(*content: Content) -> Markup:
    return tag("div", content, css="row")


def dim(text: str) -> Markup:
    return tag("span", text, css="dim")


def picture(width: float, height: float, description: str, *content: Content) -> Markup:
    size = f"0 0 {width:.0f} {height:.0f}"
    svg = tag("svg", content, width=round(width), height=round(height), viewBox=size, aria_label=description)
    return tag("div", svg, css="scroll")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def flops(count: float) -> str:
    power = min((len(str(int(count))) - 1) // 3, 5)
    return f"{count / 1000**power:.4g} {('', 'k', 'M', 'G', 'T', 'P')[power]}flop"
