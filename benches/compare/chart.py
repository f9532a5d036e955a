"""An SVG bar chart of the speed-ups, with a panel for each device."""

import math
from html import escape

from results import DIRECTIONS, Row

LABELS, PANEL, BARS, TOP, BAR, GROUP = 90, 230, 180, 46, 11, 30
COLOURS = dict(zip(DIRECTIONS, ("#0072b2", "#e69f00"), strict=True))


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, direction: str) -> str:
    size = f'width="{width:.0f}" height="{BAR}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{COLOURS[direction]}"/>'


def svg(rows: list[Row]) -> str:
    names = list(dict.fromkeys(row.workload.name for row in rows))
    devices = list(dict.fromkeys(row.device for row in rows))
    unit = BARS / math.ceil(max([1, *(row.ratio or 0 for row in rows)]))
    bottom = TOP + GROUP * len(names)
    width, height = LABELS + PANEL * max(len(devices), 2), bottom + 24
    size = f'width="{width}" height="{height}"'
    font = 'font-family="sans-serif" font-size="11"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
        f'<rect {size} fill="#fff"/>',
        text(8, 16, "Speed-up over the peer. The dashed line is a tie."),
    ]
    for index, name in enumerate(names):
        parts.append(text(8, TOP + GROUP * index + BAR + 4, name))
    for row in rows:
        x = LABELS + PANEL * devices.index(row.device)
        y = TOP + GROUP * names.index(row.workload.name)
        y += (BAR + 1) * DIRECTIONS.index(row.direction)
        length = unit * (row.ratio or 0)
        label = f"{row.ratio:.2f}" if row.ratio else "not measured"
        parts.append(bar(x, y, length, row.direction))
        parts.append(text(x + max(length, unit) + 4, y + BAR - 2, label))
    for index, device in enumerate(devices):
        x = LABELS + PANEL * index
        parts.append(text(x, TOP - 10, device, ' font-weight="bold"'))
        line = f"M{x + unit:.0f} {TOP - 4}V{bottom - 2}"
        parts.append(f'<path d="{line}" stroke="#000" stroke-dasharray="3"/>')
    for index, direction in enumerate(DIRECTIONS):
        x = LABELS + 80 * index
        parts.append(bar(x, bottom + 4, BAR, direction))
        parts.append(text(x + BAR + 4, bottom + BAR + 2, direction))
    return "\n".join([*parts, "</svg>\n"])
