"""The order of `make test`, with the real Makefile and a stand-in for each program that it runs."""

import shutil

import pytest

from tests.harness.binaries import ROOT
from tests.integration.packaging.commands import attempt


@pytest.fixture
def make_test(tmp_path):
    """Runs it, with more lines for some stand-ins. Returns its status and the suites that began."""
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "requirements", tmp_path / "requirements")
    programs = [
        *(f"scripts/{script.name}" for script in (ROOT / "scripts").iterdir()),
        *(f".venv/bin/{name}" for name in ("ruff", "mypy", "lint-imports", "pytest", "uv")),
        ".venv-image/bin/pytest",
        "tests/testbed/k8s",
    ]
    for file in (*programs, ".cache/clients/installed", ".cache/ansible/installed"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / ".venv/installed").touch()

    def run(lines):
        for program in programs:
            path = tmp_path / program
            path.write_text(f'#!/bin/sh\necho {path.name} "$@" >>log\n{lines.get(path.name, "")}\n')
            path.chmod(0o755)
        status = attempt("make", "test", cwd=tmp_path, MAKEFLAGS="").returncode
        log = (tmp_path / "log").read_text()
        return status, [
            suite for suite in ("tests/unit", "tests/integration", "e2e") if suite in log
        ]

    return run


def test_tools_are_fetched_beside_each_other_and_the_fast_tests(make_test):
    together = ("ruff", "get-etcd", "get-seaweedfs", "get-last-release", "k8s", "uv")
    all_began = " && ".join(f"grep -q ^{name} log" for name in together)
    wait = f"timeout 30 sh -c 'until {all_began}; do sleep 0.05; done'"
    assert make_test(dict.fromkeys(together, wait)) == (
        0,
        ["tests/unit", "tests/integration", "e2e"],
    )


def test_the_fast_tests_run_on_both_pythons_and_the_others_on_the_images(make_test, tmp_path):
    make_test({"pytest": 'for last; do :; done; echo "${0#"$PWD/"} $last" >>runs'})
    assert (tmp_path / "runs").read_text().splitlines() == [
        ".venv/bin/pytest tests/planted",
        ".venv-image/bin/pytest tests/planted",
        ".venv-image/bin/pytest tests/integration",
    ]


@pytest.mark.parametrize("program", ["get-etcd", "conda-create", "k8s", "uv", "mypy"])
def test_a_failure_in_either_ends_the_run(make_test, program):
    status, suites = make_test({program: "exit 1"})
    assert status == 2
    assert set(suites) <= {"tests/unit"}
