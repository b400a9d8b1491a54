from tests.harness.binaries import ROOT


def test_the_last_stage_takes_the_targets_base_and_runs_nothing():
    """Else an arm64 image gets an amd64 Python, or cannot be built without emulation."""
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert last_stage.startswith("--platform=$TARGETPLATFORM $BASE_IMAGE\n")
    assert "\nRUN " not in last_stage
