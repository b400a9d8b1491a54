"""Each file that names versions of Python agrees with the image's, the newest that is tested."""

import pytest

from tests.harness.binaries import ROOT

MINOR = int((ROOT / "requirements/image-python.txt").read_text().split(".")[1])
IMAGE, RANGE, BOUND = f"python:3.{MINOR}-slim", f"3.11 to 3.{MINOR}", f"< (3, {MINOR + 1})"
PHRASES = {
    "Dockerfile": [f"ARG BASE_IMAGE={IMAGE}"],
    "README.md": [RANGE],
    "ansible/roles/petcd/library/petcd_survey.py": [BOUND, RANGE],
    "ansible/roles/petcd/meta/argument_specs.yml": [RANGE],
    "docs/contributing/development.md": [RANGE],
    "docs/kubernetes/install.md": [IMAGE, RANGE],
    "docs/server/hosts.md": [RANGE],
    "pyproject.toml": [f'requires-python = ">=3.11,<3.{MINOR + 1}"'],
    "scripts/check-python": [BOUND, RANGE],
    "tests/testbed/README.md": [IMAGE],
}


@pytest.mark.parametrize("name", PHRASES)
def test_a_file_names_the_versions_that_are_tested(name):
    text = (ROOT / name).read_text()
    assert [phrase for phrase in PHRASES[name] if phrase not in text] == []
