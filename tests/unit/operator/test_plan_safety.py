"""The invariants, over arbitrary observations rather than chosen ones."""

from hypothesis import given, settings
from hypothesis import strategies as st

from petcd.api.tickets import Phase
from petcd_operator.plan import next_step, steps
from petcd_operator.plan.layout import layout
from tests.unit.operator import scenes

KINDS = [scenes.ready] * 6 + [scenes.unready, scenes.silent, scenes.empty]


@st.composite
def situations(draw):
    size = draw(st.integers(1, 5))
    pods = [
        draw(st.sampled_from(KINDS))(n, outdated=draw(st.booleans()))
        for n in range(size + draw(st.integers(0, 2)))
    ]
    serving = [pod.ordinal for pod in pods[:size] if pod.serving]
    leader = draw(st.sampled_from([*serving, None])) if 2 * len(serving) > size else None
    replicas = draw(st.sampled_from([size, size, 1, 3, 5]))
    spec = scenes.spec(replicas=replicas, storage={"ephemeral": draw(st.booleans())})
    return spec, scenes.scene(size, *pods, leader=leader), set(serving)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(situations())
def test_no_step_risks_the_data(situation):
    spec, seen, serving = situation
    size, step = len(seen.members), next_step(spec, seen)
    assert layout(spec, seen).pod_count >= size
    assert not isinstance(step, steps.StartSeed | steps.RecordCluster | steps.DeleteVolume)
    if seen.leader is None:
        assert isinstance(step, steps.Wait | steps.ReplacePod)
    match step:
        case steps.RemoveMember(member):
            reported = seen.pods[member.ordinal].phase == Phase.EMPTY
            assert reported or member.ordinal >= spec.replicas
            assert member.ordinal != seen.leader.ordinal
            assert 2 * len(serving - {member.ordinal}) > size - 1
        case steps.AddLearner(pod):
            assert pod.phase == Phase.EMPTY
            assert size <= pod.ordinal < spec.replicas
        case steps.ReplacePod(pod):
            assert pod.outdated
            if pod.serving:
                assert len(serving) == size
                assert pod != seen.leader or size == 1
            if spec.storage.ephemeral and pod.phase != Phase.EMPTY:
                assert 2 * len(serving - {pod.ordinal}) > size
        case steps.Settled():
            assert serving == set(seen.pods) == set(range(spec.replicas))
            assert not any(pod.outdated for pod in seen.pods.values())
