"""The project as its users get it: built from a copy, and installed far from the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.harness.binaries import ROOT
from tests.integration.packaging.commands import output

UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="package")
def source(tmp_path_factory):
    """A git repository of the work tree as it is, so that uncommitted changes are tested too."""
    copy = tmp_path_factory.mktemp("source")
    names = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    output("git", "init", cwd=copy)
    output("git", "add", "--all", cwd=copy)
    output("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=copy)
    return copy


@pytest.fixture(scope="package")
def wheel(source, tmp_path_factory):
    """Built from the sdist, which must therefore be whole too."""
    dist = tmp_path_factory.mktemp("dist")
    output(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, cwd=source)
    (built,) = dist.glob("*.whl")
    return built


@pytest.fixture(scope="package")
def installs(source, wheel, tmp_path_factory):
    """The `bin` folder of a new virtual environment, for each way to install."""
    requirements = {
        "server only": f"petcd @ {wheel.as_uri()}",
        "wheel": f"petcd[operator] @ {wheel.as_uri()}",
        "git": f"petcd[operator] @ git+{source.as_uri()}",
    }
    lock = ROOT / "requirements/runtime.txt"
    bins = {}
    for way, requirement in requirements.items():
        venv = tmp_path_factory.mktemp("venv")
        output(UV, "venv", "--python", sys.executable, venv, cwd=venv)
        output(UV, "pip", "install", "-p", venv, "--constraint", lock, requirement, cwd=venv)
        bins[way] = venv / "bin"
    yield bins
    for path in bins.values():
        shutil.rmtree(path.parent)
