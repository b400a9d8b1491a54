"""The demo and the release stop on bad input before they build, push or reach anything."""

import pytest

from tests.harness.binaries import ROOT
from tests.integration.packaging.commands import attempt


@pytest.mark.parametrize(
    ("registry", "message"),
    [
        ("", "make release REGISTRY="),
        ("http://127.0.0.1:1/team", "with no scheme or tag"),
        ("127.0.0.1:1/Team", "the path in lower case"),
    ],
)
def test_the_release_needs_a_registry(tmp_path, registry, message):
    result = attempt(ROOT / "scripts/release", cwd=tmp_path, REGISTRY=registry, BUILDER="none")
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"DEMO_KUBECONFIG": "absent"}, 'DEMO_KUBECONFIG "absent": no such file'),
        ({"DEMO_KUBECONFIG": "", "DEMO_CONTEXT": "kind"}, "need DEMO_KUBECONFIG"),
    ],
)
def test_the_demo_never_guesses_a_cluster(tmp_path, variables, message):
    state = str(tmp_path / "state")
    result = attempt(ROOT / "scripts/demo", "down", cwd=tmp_path, DEMO_STATE=state, **variables)
    assert result.returncode == 1
    assert message in result.stderr
