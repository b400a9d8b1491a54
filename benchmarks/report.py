"""Turns samples into a Markdown table and a verdict."""

from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.rounds import Samples
from benchmarks.rows import Row
from benchmarks.sample import Sample

Results = Mapping[Row, Samples]


def ratio(samples: Samples) -> float | None:
    """petcd's median rate over etcd's, if both ran."""
    if not {"petcd", "etcd"} <= samples.keys():
        return None
    return _rate(samples["petcd"]) / _rate(samples["etcd"])


def shortfalls(results: Results) -> list[str]:
    return [
        f"{row.name}: {share:.3f}x etcd is below the floor of {row.floor}x"
        for row, samples in results.items()
        if (share := ratio(samples)) is not None and share < row.floor
    ]


def table(results: Results) -> str:
    rows = [_cells(row, samples) for row, samples in results.items()]
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    heading = {title: title for title in widths}
    rule = {title: "-" * width for title, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(line[title].ljust(width) for title, width in widths.items()) + " |"
        for line in (heading, rule, *rows)
    )


def _cells(row: Row, samples: Samples) -> dict[str, str]:
    cells = {"Row": row.name}
    for server, rounds in samples.items():
        rates = [sample.per_s for sample in rounds]
        cells[f"{server}/s (min-max)"] = (
            f"{_rate(rounds):,.0f} ({min(rates):,.0f}-{max(rates):,.0f})"
        )
    if (share := ratio(samples)) is not None:
        cells["Ratio"] = f"{share:.2f}x"
    each = samples.values()
    cells["CPU µs"] = " / ".join(f"{median(s.cpu_us for s in rounds):.0f}" for rounds in each)
    cells["Peak MiB"] = " / ".join(
        f"{max(s.peak_rss_bytes for s in rounds) >> 20}" for rounds in each
    )
    cells["Generator"] = f"{max(s.generator_cores for rounds in each for s in rounds):.0%}"
    return cells


def _rate(rounds: Sequence[Sample]) -> float:
    return median(sample.per_s for sample in rounds)
