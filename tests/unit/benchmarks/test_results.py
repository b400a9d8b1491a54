"""From samples to verdicts, to the file of results and to the page."""

import itertools
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks import runner
from benchmarks.harness.sample import Invalid, Sample
from benchmarks.report import record, table
from benchmarks.report.publish import publish
from benchmarks.rows import ROWS
from tests.harness.binaries import ROOT

ROW = {row.name: row for row in ROWS}


def samples(petcd, etcd):
    return {"petcd": [Sample(v, 1) for v in petcd], "etcd": [Sample(v, 1) for v in etcd]}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("put-1m-256", 200, 199), ("list", 100, 99), ("maintenance", 10, 11), ("idle-cpu", 1, 3)],
)
def test_targets_are_judged_on_medians(name, good, bad):
    def shortfalls(middle):
        return table.shortfalls({ROW[name]: samples([0.1, middle, 9000], [1, 100, 100])})

    assert shortfalls(good) == []
    assert len(shortfalls(bad)) == 1


@pytest.mark.parametrize(
    ("petcd", "count"), [([101], 3), ([99], 3), ([99, 150, 150, 150], 4), ([90, 110], 7)]
)
def test_rounds_alternate_and_go_on_while_the_verdict_is_unclear(petcd, count):
    order = []

    def work(rig):
        for value in itertools.cycle(petcd if rig.server == "petcd" else [100]):
            order.append(rig.server)
            yield {"list": Sample(value, 1)}

    rigs = [SimpleNamespace(server=server) for server in ("petcd", "etcd")]
    runner.run([replace(ROW["list"], work=work)], rigs, 3, 7)
    assert order == (["petcd", "etcd", "etcd", "petcd"] * 4)[: 2 * count]


def test_runs_merge_into_one_page(tmp_path):
    saved, page = tmp_path / "results.json", tmp_path / "performance.md"
    shutil.copy(ROOT / "docs/reference/performance.md", page)
    for name, value in (("list", 111), ("watchers", 222), ("list", 333)):
        record.merge(saved, {name: record.Entry("A machine", "abc", samples([value], [100]))})
    publish(saved, page)
    text = page.read_text()
    assert [f"| {value} (" in text for value in (111, 222, 333)] == [False, True, True]
    assert "Not measured: `put-1m-1`" in text
    assert "3.33x etcd" in page.with_suffix(".svg").read_text()
    publish(saved, page)
    assert page.read_text() == text

    record.merge(saved, {"list": record.Entry("Another", "abc", samples([1], [1]))})
    with pytest.raises(Invalid, match="mixes machines"):
        publish(saved, page)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "rows": {"a": {}}}'])
def test_another_file_is_refused_untouched(tmp_path, text):
    (path := tmp_path / "results.json").write_text(text)
    with pytest.raises(Invalid, match=r"results\.json"):
        record.merge(path, {})
    assert path.read_text() == text
