from dataclasses import replace

import pytest

from petcd_operator import conditions
from petcd_operator.observation import Child, State
from petcd_operator.plan.steps import Promote, Settled, Wait
from petcd_operator.status import Status
from tests.unit.operator.scenes import member, ready, scene, silent, spec

SERVING = (True, "Serving", "")


def with_service(*pods, status=None):
    live = {"spec": {"ports": [{"nodePort": 30001}]}, "status": status or {}}
    return scene(3, *pods, children=(Child("Service", "e", State.CURRENT, live=live),))


@pytest.mark.parametrize(
    ("step", "holding"),
    [
        (Settled(), "UpToDate"),
        (Promote(member(1)), "Reconciling"),
        (Wait("Why", "so"), "Reconciling"),
        (Wait("Why", "so", stalled=True), "Stalled"),
    ],
)
def test_a_cluster_is_done_at_work_or_stalled(step, holding):
    status = conditions.conclude(Status(), 4, SERVING, step, "now")
    assert [each.type for each in status.conditions if each.status == "True"] == ["Ready", holding]
    assert (status.observed_generation, status.condition(holding).reason) == (4, step.reason)


def test_only_a_transition_changes_the_time():
    first = conditions.conclude(Status(), 1, SERVING, Settled(), "then")
    assert conditions.conclude(first, 1, SERVING, Settled(), "now") == first
    second = conditions.conclude(first, 2, SERVING, Wait("Why", "so"), "now")
    times = [each.last_transition_time for each in second.conditions]
    assert times == ["then", "now", "now", "then"]


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        (with_service(), (True, "Serving")),
        (with_service(silent(2)), (True, "Degraded")),
        (replace(with_service(), alarms=("alarm:NOSPACE",)), (True, "Alarm")),
        (scene(3), (False, "NoEndpoints")),
        (scene(3, leader=None), (False, "NoQuorum")),
    ],
)
def test_ready_means_that_a_client_is_served(seen, verdict):
    assert conditions.readiness(seen)[:2] == verdict


@pytest.mark.parametrize(
    ("service", "last", "expected"),
    [
        ({}, None, "http://e.ns.svc.cluster.local:2379"),
        ({"type": "NodePort"}, None, "http://[fd00::1]:30001"),
        ({"type": "NodePort"}, "http://10.1.0.2:30001", "http://10.1.0.2:30001"),
        ({"type": "NodePort", "externalHost": "x.test"}, None, "http://x.test:30001"),
        ({"type": "LoadBalancer"}, None, "http://lb.test:2379"),
    ],
)
def test_endpoints_follow_the_service(service, last, expected):
    pods = [ready(1, node_address="fd00::1"), ready(2, node_address="10.1.0.2")]
    seen = with_service(*pods, status={"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}})
    status = conditions.describe(Status(endpoints=last), spec(service=service), seen)
    assert status.endpoints == expected
