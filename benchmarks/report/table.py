"""Turns samples into a Markdown table and verdicts."""

from collections.abc import Mapping
from statistics import median

from benchmarks.harness.sample import Samples
from benchmarks.rows import Row

Results = Mapping[Row, Samples]


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def amount(value: float, row: Row) -> str:
    return f"{float(f'{value:.3g}'):g}{'' if row.unit[0] in 'x%' else ' '}{row.unit}"


def _goal(row: Row) -> str:
    target = row.target
    limit = f"{target.limit:g}x etcd" if target.relative else amount(target.limit, row)
    return f"{'≥' if target.at_least else '≤'} {limit}"


def shortfalls(results: Results) -> list[str]:
    return [
        f"{row.name}: {verdict.figure:.3f} misses the target of {_goal(row)}"
        for row, samples in results.items()
        if (verdict := row.target.judge(samples)) and not verdict.met
    ]


def by_feature(results: Results) -> dict[str, Results]:
    features = dict.fromkeys(row.feature for row in results)
    return {it: {row: results[row] for row in results if row.feature == it} for it in features}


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
    cells = {"Row": row.name, "Unit": row.unit}
    for server, rounds in samples.items():
        values = [sample.value for sample in rounds]
        cells[server] = f"{number(median(values))} ({number(min(values))}-{number(max(values))})"
    verdict = row.target.judge(samples)
    each = list(samples.values())
    first = each[0][0]
    cpu_us = (number(median(sample.cpu_us for sample in rounds)) for rounds in each)
    peaks = (f"{max(sample.peak_rss_bytes for sample in rounds) >> 20:,}" for rounds in each)
    shares = (f"{max(sample.generator_cores for sample in rounds):.0%}" for rounds in each)
    return cells | {
        "Ratio": f"{verdict.figure:.2f}x" if verdict and row.target.relative else "",
        "Target": _goal(row),
        "Met": ("yes" if verdict.met else "NO") + ("" if verdict.clear else "?") if verdict else "",
        "Rounds": str(len(each[0])),
        "CPU µs": "" if first.cpu_us is None else " / ".join(cpu_us),
        "Peak MiB": " / ".join(peaks),
        "Generator": "" if first.generator_cores is None else " / ".join(shares),
    }
