"""Write the saved results into docs/reference/performance.md, and their chart beside it."""

import argparse
import sys
from pathlib import Path

from benchmarks.harness.sample import Invalid
from benchmarks.report import chart, record, table
from benchmarks.rows import ROWS
from tests.harness.binaries import ROOT

_BEGIN = "<!-- python -m benchmarks.report.publish writes from here -->"
_END = "<!-- to here -->"


def publish(source: Path, page: Path) -> None:
    entries = record.read(source)
    results = {row: entries[row.name].samples for row in ROWS if row.name in entries}
    if not results:
        raise Invalid(f"{source} holds no results; `make bench` saves them")
    conditions = sorted({entries[row.name].conditions for row in results})
    if len(conditions) > 1:
        raise Invalid(f"{source} mixes machines: {'; '.join(conditions)}")
    text = page.read_text()
    for feature, some in table.by_feature(results).items():
        begin = _BEGIN.replace("writes", f"writes the {feature} rows") if feature else _BEGIN
        head, _, rest = text.partition(begin)
        _, end, tail = rest.partition(_END)
        if not end:
            raise Invalid(f"{page} lacks the lines {begin} and {_END}")
        parts = [f"{conditions[0]}. Medians (min-max).", table.table(some)]
        if not feature:
            picture = page.with_suffix(".svg")
            chart.draw(some, picture)
            parts[0] = f"{conditions[0]}. Medians (min-max); pairs are petcd / etcd."
            parts.insert(0, f"![Each row of the table, as a bar]({picture.name})")
        if missing := [f"`{it.name}`" for it in ROWS if it.feature == feature and it not in some]:
            parts.append(f"Not measured: {', '.join(missing)}.")
        text = head + "\n\n".join((begin, *parts, _END)) + tail
    page.write_text(text)
    commits = sorted({entries[row.name].commit for row in results})
    print(f"{len(results)} of {len(ROWS)} rows, measured at {', '.join(commits)}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.report.publish", description=__doc__
    )
    parser.add_argument("--results", type=Path, default=record.DEFAULT_PATH, help="the JSON file")
    try:
        publish(parser.parse_args().results, ROOT / "docs/reference/performance.md")
    except (Invalid, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
