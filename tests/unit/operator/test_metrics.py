import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from petcd_operator import metrics
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus


def condition(kind, status, reason):
    rest = {"message": "", "lastTransitionTime": "then", "observedGeneration": 1}
    return {"type": kind, "status": status, "reason": reason, **rest}


STATUS = ClusterStatus.model_validate(
    {
        "replicas": 3,
        "readyReplicas": 2,
        "conditions": [condition("Ready", "True", "Degraded")],
        "certificates": [{"secretName": "e-ca-tls", "notAfter": "1970-01-02T00:00:00Z"}],
        "backup": {
            "lastSuccessTime": "1970-01-01T00:01:00Z",
            "lastFailureTime": "1970-01-01T01:00:30+01:00",
            "nextScheduleTime": "1970-01-01T00:02:00Z",
            "continuous": {
                "location": "s3://b/e",
                "firstRestorableTime": "1970-01-01T00:00:01.500Z",
                "lastRestorableTime": "1970-01-01T00:00:09Z",
                "lagSeconds": 3,
                "measuredTime": "then",
            },
            "rehearsal": {
                "startTime": "then",
                "generation": 1,
                "passed": True,
                "message": "",
                "lastSuccessTime": "1970-01-01T00:00:07Z",
            },
        },
    }
)


@pytest.fixture(autouse=True)
def _forget_the_clusters():
    yield
    for namespace in ("a", "b"):
        metrics.cluster_gone(namespace, "e")


def scraped(**wanted):
    """By name and the values of the other labels."""
    families = text_string_to_metric_families(generate_latest(metrics.REGISTRY).decode())
    return {
        (it.name, *(value for key, value in it.labels.items() if key not in wanted)): it.value
        for family in families
        for it in family.samples
        if wanted.items() <= it.labels.items()
    }


def of_cluster(namespace):
    return scraped(namespace=namespace, etcd_cluster="e")


def test_a_clusters_series_tell_its_spec_and_status():
    spec = Spec.model_validate(
        {"replicas": 5, "paused": True, "tls": {"certificateLifetime": "1h"}}
    )
    running = {"image": "petcd:1", "version": "0.1.0"}
    metrics.cluster_seen("a", "e", spec, STATUS.model_copy(update=running))
    assert of_cluster("a") == {
        ("petcd_cluster_info", "petcd:1", "0.1.0"): 1,
        ("petcd_cluster_condition", "Degraded", "True", "Ready"): 1,
        ("petcd_cluster_desired_members",): 5,
        ("petcd_cluster_voters",): 3,
        ("petcd_cluster_ready_members",): 2,
        ("petcd_cluster_paused",): 1,
        ("petcd_cluster_certificate_lifetime_seconds",): 3600,
        ("petcd_cluster_certificate_expiry_timestamp_seconds", "e-ca-tls"): 86400,
        ("petcd_cluster_backup_success_timestamp_seconds",): 60,
        ("petcd_cluster_backup_failure_timestamp_seconds",): 30,
        ("petcd_cluster_backup_due_timestamp_seconds",): 120,
        ("petcd_cluster_backup_lag_seconds",): 3,
        ("petcd_cluster_backup_first_restorable_timestamp_seconds",): 1.5,
        ("petcd_cluster_backup_last_restorable_timestamp_seconds",): 9,
        ("petcd_cluster_backup_rehearsal_timestamp_seconds",): 7,
    }


def test_what_is_no_longer_so_leaves_no_series():
    metrics.cluster_seen("a", "e", Spec(), STATUS)
    later = ClusterStatus.model_validate({"conditions": [condition("Ready", "False", "NoQuorum")]})
    metrics.cluster_seen("a", "e", Spec.model_validate({"tls": {"enabled": False}}), later)
    assert of_cluster("a") == {
        ("petcd_cluster_condition", "NoQuorum", "False", "Ready"): 1,
        ("petcd_cluster_desired_members",): 3,
        ("petcd_cluster_voters",): 0,
        ("petcd_cluster_ready_members",): 0,
        ("petcd_cluster_paused",): 0,
    }


def test_series_vanish_with_their_cluster_and_not_with_its_namesake():
    for namespace in ("a", "b"):
        metrics.cluster_seen(namespace, "e", Spec(), STATUS)
    before = of_cluster("a")
    metrics.cluster_gone("a", "e")
    assert before
    assert (of_cluster("a"), of_cluster("b")) == ({}, before)


def test_a_label_stays_text():
    reason = 'a"} 1\nup{b="\\'
    status = ClusterStatus.model_validate({"conditions": [condition("Ready", "False", reason)]})
    metrics.cluster_seen("a", "e", Spec(), status)
    assert of_cluster("a")["petcd_cluster_condition", reason, "False", "Ready"] == 1


def test_failures_are_counted_from_zero():
    metrics.step_taken("Counted", failed=False)
    assert scraped(reason="Counted")["petcd_operator_steps_total", "failed"] == 0
    metrics.step_taken("Counted", failed=True)
    metrics.step_taken("Counted", failed=True)
    found = scraped(reason="Counted")
    assert [found["petcd_operator_steps_total", result] for result in ("ok", "failed")] == [1, 2]


def test_passes_are_timed_and_requests_counted():
    metrics.pass_ended("Timed", 0.25, failed=False)
    metrics.pass_ended("Timed", 2, failed=True)
    metrics.api_request("COUNTED", 409)
    found = scraped(kind="Timed")
    assert found["petcd_operator_pass_duration_seconds_sum",] == 2.25
    assert found["petcd_operator_passes_total", "failed"] == 1
    assert scraped(method="COUNTED")["petcd_operator_api_requests_total", "409"] == 1
