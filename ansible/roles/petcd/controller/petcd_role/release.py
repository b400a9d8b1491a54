"""The package that the user gave: as code to import here, and as files to send to a host."""

import hashlib
import tempfile
import zipfile
from pathlib import Path

from petcd_role import Json, Refused

_TREES = ("server", "operator")


def import_path(package: Path) -> list[str]:
    if (package / "server/petcd/__init__.py").is_file():
        return [str(package / tree) for tree in _TREES]
    if package.match("petcd-*.whl") and zipfile.is_zipfile(package):
        return [str(package)]
    raise Refused(
        f"petcd_package: {package} is neither a petcd wheel nor a folder of its source. "
        "petcd is on no package index; give a path on the controller"
    )


def prepare(package: Path, constraints: Path, scratch: Path, *, tracing: bool) -> Json:
    """The digest differs exactly when the virtual environment would."""
    if not constraints.is_file():
        raise Refused(
            f"petcd_constraints: there is no file {constraints}; "
            "give requirements/runtime.txt of the source that petcd_package was made from"
        )
    if package.is_dir():
        package = _archive(package, Path(tempfile.mkdtemp(dir=scratch)) / "source.zip")
    requirement = package.name + "[tracing]" * tracing
    content = requirement.encode() + package.read_bytes() + constraints.read_bytes()
    return {
        "digest": hashlib.sha256(content).hexdigest()[:16],
        "files": {package.name: str(package), "constraints.txt": str(constraints)},
        "requirement": requirement,
    }


def _archive(source: Path, path: Path) -> Path:
    """What a build needs, without times, so that the same source gives the same bytes."""
    files = [file for tree in _TREES for file in (source / tree).rglob("*") if file.is_file()]
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted([*files, source / "pyproject.toml", source / "README.md"]):
            if "__pycache__" not in file.parts:
                entry = zipfile.ZipInfo(f"petcd/{file.relative_to(source)}")
                archive.writestr(entry, file.read_bytes())
    return path
