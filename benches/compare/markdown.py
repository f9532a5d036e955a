"""Figures and tables in Markdown."""

from collections.abc import Iterable

# Pairs of a heading and a cell.
Line = list[tuple[str, str]]


def figure(value: float | None, scale: float = 1) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return "–"
    value *= scale
    if 0 < abs(value) < 1e-3:
        return f"{value:.5f}"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def figures(values: Iterable[float | None], scale: float = 1) -> str:
    return " / ".join(figure(value, scale) for value in values)


def errors(values: Iterable[float | None]) -> str:
    return " / ".join("–" if value is None else f"{value:.1e}" for value in values)


def table(lines: list[Line], labels: int = 1) -> str:
    """The first `labels` columns hold text."""
    header = [heading for heading, _ in lines[0]]
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    body = [[cell for _, cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))


def section(title: str, legend: str, lines: list[Line], labels: int = 1) -> str:
    """Empty if there are no lines."""
    return f"### {title}\n\n{legend}\n\n{table(lines, labels)}" if lines else ""
