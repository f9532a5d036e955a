"""Puts a run's tables in order, and lists what went wrong."""

import tables
from results import SLACK, Row, Run


def remarks(row: Row) -> list[str]:
    """Whatever makes a row incomplete or not a fair win."""
    found, mine = [], row.ours
    if mine.failure:
        found.append(f"larmor failed: {mine.failure}")
    elif mine.set_points_failure:
        found.append(f"larmor failed on new points: {mine.set_points_failure}")
    for error, when in (
        (mine.error, ""),
        (mine.error_after_set_points, " on new points"),
    ):
        if error is not None and not error <= row.workload.tolerance:
            found.append(f"larmor's error{when} is above the tolerance")
    # The other series share their baseline's peers.
    if row.device == row.baseline:
        found += peer_remarks(row)
    place = f"{row.workload.name} {row.direction}, {row.device}"
    return [f"{place}: {text}" for text in found]


def peer_remarks(row: Row) -> list[str]:
    found = [] if row.peer else [f"no peer ran within {SLACK} times the tolerance"]
    for trial in row.peers:
        name = f"{trial.library} {trial.settings}".strip()
        expected = trial.error is not None or trial.failure.startswith("refused")
        if trial.failure and not (expected and row.peer):
            found.append(f"{name}: {trial.failure}")
        if trial.set_points_failure:
            found.append(f"{name}, on new points: {trial.set_points_failure}")
    return found


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def markdown(run: Run) -> str:
    series: dict[str, tables.Pairs] = {}
    for row in run.rows:
        series.setdefault(row.device, {}).setdefault(row.workload.name, []).append(row)
    baselines = {row.device: row.baseline for row in run.rows}
    parts = [bullets([f"{key}: {value}" for key, value in run.setup.items()])]
    parts.append(tables.workloads(next(iter(series.values()), {})))
    topics = tables.transforms, tables.set_points, tables.planning, tables.scaling
    for device, pairs in series.items():
        baseline = baselines[device]
        if device == baseline:
            parts += [topic(device, pairs) for topic in topics]
        else:
            parts.append(tables.variant(device, pairs, baseline, series[baseline]))
    parts.append(tables.normal(run.normal, run.reference_tolerance))
    parts.append(tables.startups(run.startups))
    notes = [line for row in run.rows + run.normal for line in remarks(row)]
    notes += [
        f"start-up, {startup.device}, {startup.cache}: {startup.failure}"
        for startup in run.startups
        if startup.failure
    ]
    if notes := notes + run.failures:
        parts += ["### Remarks", bullets(notes)]
    return "\n\n".join(filter(None, parts))
