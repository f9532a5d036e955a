"""Markdown tables of a run."""

from results import SLACK, Row, Run, Trial


def figure(value: float | None, scale: float = 1) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return "–"
    value *= scale
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(header: list[str], rows: list[list[str]], labels: int) -> str:
    """The first `labels` columns hold text, and the others numbers."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def error(trial: Trial) -> str:
    return "–" if trial.error is None else f"{trial.error:.1e}"


def comparison(rows: list[Row]) -> str:
    header = ["Workload", "Direction", "Peer", "larmor, ms", "Peer, ms", "Speed-up"]
    header += ["Error", "Plan, ms", "Memory, MB", "ps per sample and coil"]
    lines = []
    for row in rows:
        both = row.ours, row.peer or Trial("none")
        each = 1e12 / max(row.samples * row.workload.batch, 1)
        lines.append(
            [
                row.workload.name,
                row.direction,
                both[1].library,
                *(figure(trial.seconds, 1e3) for trial in both),
                figure(row.ratio),
                " / ".join(error(trial) for trial in both),
                " / ".join(figure(trial.plan_seconds, 1e3) for trial in both),
                " / ".join(figure(trial.peak_bytes, 1e-6) for trial in both),
                " / ".join(figure(trial.seconds, each) for trial in both),
            ]
        )
    return table(header, lines, 3)


def remarks(row: Row) -> list[str]:
    """Whatever makes a row incomplete or not a fair win."""
    found = []
    if row.ours.failure:
        found.append(f"larmor failed: {row.ours.failure}")
    if row.ours.error is not None and not row.ours.error <= row.workload.tolerance:
        found.append("larmor's error is above the tolerance")
    if row.peer is None:
        found.append(f"no peer ran within {SLACK} times the tolerance")
    for trial in row.peers:
        expected = trial.error is not None or trial.failure.startswith("refused")
        if trial.failure and not (expected and row.peer):
            name = f"{trial.library} {trial.settings}".strip()
            found.append(f"{name}: {trial.failure}")
    return [f"- {row.workload.name} {row.direction}: {text}" for text in found]


def workloads(rows: list[Row]) -> str:
    lines = {
        row.workload.name: [
            row.workload.name,
            "f64" if row.workload.double else "f32",
            " × ".join(map(str, row.workload.shape)),
            str(row.workload.batch),
            f"{row.samples:,}",
            f"{row.workload.tolerance:.0e}",
        ]
        for row in rows
    }
    header = ["Workload", "Type", "Image", "Coils", "Samples", "Tolerance"]
    return table(header, list(lines.values()), 2)


def markdown(run: Run) -> str:
    parts = ["\n".join(f"- {key}: {value}" for key, value in run.setup.items())]
    parts.append(workloads(run.rows))
    parts.append("Pairs are larmor / peer. A speed-up below 1 is a loss.")
    for device in dict.fromkeys(row.device for row in run.rows):
        rows = [row for row in run.rows if row.device == device]
        notes = "\n".join(line for row in rows for line in remarks(row))
        parts += [f"### {device}", comparison(rows), notes]
    return "\n\n".join(filter(None, parts))
