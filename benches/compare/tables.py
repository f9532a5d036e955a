"""The report's tables, one for each topic."""

from markdown import Line, errors, figure, figures, section, table
from results import NEIGHBOURS, Row, Startup, Trial, least_once, quotient

# A workload's forward and adjoint rows, by its name.
Pairs = dict[str, list[Row]]

ABSENT = Trial("–")


def workloads(pairs: Pairs) -> str:
    lines = [
        [
            ("Workload", name),
            ("Type", "f64" if row.workload.double else "f32"),
            ("Image", " × ".join(map(str, row.workload.shape))),
            ("Coils", str(row.workload.batch)),
            ("Samples", f"{row.samples:,}"),
            ("Tolerance", f"{row.workload.tolerance:.0e}"),
        ]
        for name, (row, _) in pairs.items()
    ]
    return table(lines, 2) if lines else ""


def labels(name: str, peers: list[Trial]) -> Line:
    libraries = dict.fromkeys(peer.library for peer in peers)
    return [("Workload", name), ("Peer", ", ".join(libraries))]


def transforms(device: str, pairs: Pairs) -> str:
    lines = []
    for name, rows in pairs.items():
        peers = [row.peer or ABSENT for row in rows]
        line = labels(name, peers)
        for row, peer in zip(rows, peers, strict=True):
            times = figures((row.ours.seconds, peer.seconds), 1e3)
            line.append((f"{row.direction.title()}, ms", times))
            line.append(("Speed-up", figure(row.ratio)))
            line.append(("Error", errors((row.ours.error, peer.error))))
        lines.append(line)
    legend = "Pairs are larmor / peer. A speed-up below 1 is a loss."
    return section(f"Transforms: {device}", legend, lines, 2)


def set_points(device: str, pairs: Pairs) -> str:
    lines = []
    for name, rows in pairs.items():
        peers = [row.peer_with_points or ABSENT for row in rows]
        line = labels(name, peers)
        for row, peer in zip(rows, peers, strict=True):
            times = row.ours.set_points_seconds, peer.set_points_seconds
            ratio = quotient(peer.seconds_with_points, row.ours.seconds_with_points)
            line.append(("Set points, ms", figures(times, 1e3)))
            line.append((f"Speed-up with one {row.direction}", figure(ratio)))
        after = errors(row.ours.error_after_set_points for row in rows)
        lines.append([*line, ("Error after", after)])
    legend = (
        "Times are larmor / peer. The speed-up is of set-points plus one transform,\n"
        "with the peer's best setting for that sum. On a GPU the points are already\n"
        "on the device; ducc makes a whole plan. The errors are larmor's, forward / adjoint."
    )
    return section(f"New points: {device}", legend, lines, 2)


def planning(device: str, pairs: Pairs) -> str:
    lines = []
    for name, rows in pairs.items():
        mine, peers = rows[0].ours, [row.peer or ABSENT for row in rows]
        once = [row.ours.seconds_once for row in rows]
        theirs = [least_once(row.peers, row.workload) for row in rows]
        lines.append(
            [
                ("Workload", name),
                ("Plan, ms", figure(mine.plan_seconds, 1e3)),
                ("With one transform", figures(once, 1e3)),
                ("Peer's", figures(theirs, 1e3)),
                ("Speed-up", figures(map(quotient, theirs, once), 1)),
                ("Memory, MB", figure(mine.peak_bytes, 1e-6)),
                ("Peer's", figures((peer.peak_bytes for peer in peers), 1e-6)),
            ]
        )
    legend = (
        "One larmor plan serves both directions, and starts from points on the device.\n"
        "Times are of a second, equal plan, whose windows and kernels larmor remembers.\n"
        "Pairs are forward / adjoint, and the peer has its best setting for the sum. Memory is the peak beyond input and output."
    )
    return section(f"Used once, and memory: {device}", legend, lines)


def values(row: Row) -> int:
    return row.samples * row.workload.batch


def scaling(device: str, pairs: Pairs) -> str:
    lines = []
    for name, neighbour in NEIGHBOURS.items():
        if name not in pairs or neighbour not in pairs:
            continue
        both = list(zip(pairs[name], pairs[neighbour], strict=True))
        times = (a.ours.over_neighbour for a, _ in both)
        each = (quotient(a.ours.over_neighbour, values(a) / values(b)) for a, b in both)
        memory = quotient(*(row.ours.peak_bytes for row in both[0]))
        lines.append(
            [
                ("Workload", name),
                ("Over", neighbour),
                ("Time", figures(times)),
                ("Time per sample and coil", figures(each)),
                ("Memory", figure(memory)),
            ]
        )
    legend = "Ratios of larmor's figures for two workloads, run in turn. Pairs are forward / adjoint."
    return section(f"Scaling: {device}", legend, lines, 2)


def variant(device: str, pairs: Pairs, baseline: str, baseline_pairs: Pairs) -> str:
    lines = []
    for name, rows in pairs.items():
        both = zip(rows, baseline_pairs[name], strict=True)
        ratios = (quotient(a.ours.seconds, b.ours.seconds) for a, b in both)
        lines.append(
            [
                ("Workload", name),
                ("Time, ms", figures((row.ours.seconds for row in rows), 1e3)),
                (f"Over {baseline}", figures(ratios)),
                ("Error", errors(row.ours.error for row in rows)),
            ]
        )
    legend = f"Pairs are forward / adjoint. A ratio above 1 is slower than {baseline}."
    return section(f"Transforms: {device}", legend, lines)


def normal(rows: list[Row], reference_tolerance: float) -> str:
    lines = []
    for row in rows:
        mine, peer = row.ours, row.peer or ABSENT
        lines.append(
            [
                ("Workload", row.workload.name),
                ("Device", row.device),
                ("Method", mine.settings or "–"),
                ("Peer", peer.library),
                ("Time, ms", figures((mine.seconds, peer.seconds), 1e3)),
                ("Speed-up", figure(row.ratio)),
                ("Error", errors((mine.error, peer.error))),
                ("Plan, ms", figure(mine.plan_seconds, 1e3)),
                ("Memory, MB", figure(mine.peak_bytes, 1e-6)),
            ]
        )
    legend = (
        "Pairs are larmor / peer, with random maps. Errors are against larmor's gridding\n"
        f"on the CPU in f64, at a tolerance of {reference_tolerance:.0e}. "
        "Memory includes the maps."
    )
    return section("SENSE normal operator", legend, lines, 4)


def startups(measured: list[Startup]) -> str:
    lines = [
        [
            ("Device", startup.device),
            ("Kernel cache", startup.cache),
            ("Open the device, s", figure(startup.open)),
            ("Plan, s", figure(startup.plan)),
            ("First forward and adjoint, s", figure(startup.first_run)),
        ]
        for startup in measured
    ]
    legend = (
        "radial2d in a fresh process. Opening loads and starts the driver and the compiler.\n"
        "Cold means that the driver's own cache is off too."
    )
    return section("Start-up", legend, lines, 2)
