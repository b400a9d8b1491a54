"""A query for a series that nobody exports is no error to Prometheus: it is silence."""

import re

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from petcd_operator import metrics
from petcd_operator.crd.etcd_tenant import TenantCondition, TenantSpec, TenantStatus
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.standby import StandbyStatus
from petcd_operator.crd.timestamps import timestamp
from tests.harness.binaries import ROOT
from tests.integration.packaging.monitoring import DASHBOARD, RULES, panel_queries
from tests.unit.operator.test_metrics import STATUS

# What the PodMonitors add.
TARGET_LABELS = {"job", "namespace", "etcd_cluster", "pod"}
KEYWORDS = {"and", "or", "unless", "group_left"}
QUERIES = [
    *(rule["expr"] for rule in RULES.values()),
    *(query for _, query in panel_queries("ns", "e")),
]


def names_in(query):
    """The metrics, and the labels that it matches or groups by."""
    grouping = r"\b(?:by|on) \(([^)]*)\)"
    labels = set(re.findall(r"\w+", " ".join(re.findall(grouping, query))))
    labels |= set(re.findall(r'(\w+)[=!]=?"', query))
    bare = re.sub(rf"{grouping}|\{{[^}}]*\}}|\[[^]]*\]", " ", query)
    return set(re.findall(r"\b[a-z]\w*\b(?!\s*\()", bare)) - KEYWORDS, labels


def labels_by_metric(text):
    found = {"up": set()}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found.setdefault(sample.name, set()).update(sample.labels)
    return found


@pytest.fixture
def operator_exports():
    standby = StandbyStatus(state="Following", lag_revisions=0, lag_milliseconds=0)
    running = STATUS.model_copy(update={"image": "petcd:1", "version": "0.1.0", "standby": standby})
    metrics.cluster_seen("ns", "e", Spec(), running)
    ready = TenantCondition.updated([], {"Ready": (True, "Serving", "")}, 1, timestamp())
    tenant = TenantSpec(cluster_name="e", prefix="/a/")
    metrics.tenant_seen("ns", "a", ("ns", "e"), tenant, TenantStatus(conditions=ready))
    metrics.pass_ended("EtcdCluster", 1, failed=False)
    metrics.step_taken("Bootstrap", failed=False)
    metrics.api_request("GET", 200)
    metrics.watch_seen("Pod", "ns", working=True)
    yield labels_by_metric(generate_latest(metrics.REGISTRY).decode())
    metrics.cluster_gone("ns", "e")
    metrics.tenant_gone("ns", "a")


def test_queries_are_read_rightly():
    query = 'sum by (a, b) (rate(x_total{c!="d e"}[5m])) > 1 and on (f) absent(y) or time() - z'
    assert names_in(query) == ({"x_total", "y", "z"}, {"a", "b", "c", "f"})


def test_every_metric_and_label_that_is_named_is_exported(trio, operator_exports):
    trio[0].client.call("Quotas.Set", quota={"prefix": b"/a/", "limit_bytes": 1000})
    _, text = trio[0].http("/metrics", url=trio[0].metrics_url)
    trio[0].client.call("Quotas.Remove", prefix=b"/a/")
    member_exports = labels_by_metric(text)
    for query in QUERIES:
        exports = member_exports if 'job="petcd"' in query else operator_exports
        if 'job="petcd-operator"' in query:
            exports = exports | operator_exports
        names, labels = names_in(query)
        assert names, query
        assert names <= exports.keys(), query
        assert labels <= TARGET_LABELS.union(*(exports[name] for name in names)), query


def test_every_metric_of_the_operator_is_documented(operator_exports):
    page = (ROOT / "docs/reference/metrics.md").read_text()
    # These are the members' own.
    page = page.replace("`petcd_standby_", "").replace("`petcd_quota_", "")
    ours = (name for name in operator_exports if name.startswith("petcd_"))
    assert {re.sub(r"_(bucket|count|sum)$", "", it) for it in ours if "_created" not in it} == set(
        re.findall(r"`(petcd_\w+)`", page)
    )


def test_the_panels_neither_overlap_nor_share_an_id():
    panels = DASHBOARD["panels"]
    cells = [
        (at["x"] + x, at["y"] + y)
        for at in (panel["gridPos"] for panel in panels)
        for x in range(at["w"])
        for y in range(at["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert len({panel["id"] for panel in panels}) == len(panels)
