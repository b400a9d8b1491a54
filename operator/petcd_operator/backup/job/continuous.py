"""Lists, restores and rehearses a continuous backup, through `petcd backup`."""

import json
import posixpath
import re
from pathlib import Path

from petcd_operator.backup.file_names import continuous_folder
from petcd_operator.backup.job.command import petcd
from petcd_operator.backup.job.store import Failure
from petcd_operator.backup.tasks import (
    NAME_THE_IDENTITY,
    ContinuousFacts,
    Find,
    Rehearse,
    Result,
    Seed,
    access_flags,
)
from petcd_operator.crd.continuous import Point
from petcd_operator.crd.model import Json


async def find(task: Find) -> ContinuousFacts | None:
    """None only if there is no line at all, since any line shows that there was a cluster."""
    beside = posixpath.dirname(task.place.source.name)
    folder = posixpath.join(beside, continuous_folder(task.cluster_name))
    try:
        listing = await _backup("list", task.place.url(folder))
    except Failure as error:
        # On the first day, nothing has made it yet.
        if "the folder does not exist" in str(error):
            return None
        raise
    if not listing["lines"]:
        return None
    lines = listing["lines"]
    # What lies beyond damage counts too, so that an older snapshot is not restored in its place.
    latest = (lines[-1]["end"] if lines[-1]["damage"] else listing["latest"]) or {}
    starts = [it["windows"][0]["from"] | {"line": it["line"]} for it in lines if it["windows"]]
    return ContinuousFacts(
        line_start=Point.model_validate(starts[-1]) if starts else None,
        revision=latest.get("revision"),
        time=latest.get("time"),
        is_encrypted=bool(lines[-1]["recipients"]),
    )


async def restore(task: Seed, flags: list[str], ca_dir: Path) -> Json:
    """Returns what the command prints. `ca_dir` is made only if the CA is wanted and is there."""
    assert task.point
    point = task.point.model_dump(exclude={"latest"}, exclude_none=True)
    flags = [*flags, *(f"--{flag}={value}" for flag, value in point.items())]
    url = task.place.url(task.place.source.name)
    if task.wants_ca:
        try:
            return await _backup(
                "restore", url, task.identity_file, *flags, f"--to-ca-dir={ca_dir}"
            )
        except Failure as error:
            # This is found out before anything is fetched.
            if "has no CA" not in str(error):
                raise
    return await _backup("restore", url, task.identity_file, *flags)


async def rehearse(task: Rehearse) -> Result:
    found = await _backup(
        *("verify", task.place.url(task.place.source.name), task.identity_file),
        *(f"--scratch-dir={task.scratch_dir}", *access_flags(task.endpoint, task.tls_dir)),
    )
    outcome = (
        f"restored {found['keys']} keys at revision {found['revision']}, with the hash that the "
        f"cluster has, {found['hash']}"
    )
    return Result(succeeded=True, message="; ".join([outcome, *found["warnings"]]))


async def _backup(command: str, url: str, identity_file: str | None = None, *flags: str) -> Json:
    identity = [f"--identity={identity_file}"] if identity_file else []
    try:
        output = await petcd("backup", command, f"--from={url}", "-w=json", *identity, *flags)
    except Failure as error:
        raise Failure(_with_field_names(str(error), identity_file)) from None
    document: Json = json.loads(output)
    return document


def _with_field_names(message: str, identity_file: str | None) -> str:
    if identity_file:
        message = message.replace(identity_file, "the identity in its Secret")
    elif "--identity" in message:
        return f"the backup is encrypted; {NAME_THE_IDENTITY}"
    message = re.sub(r"restore that with --pin \S+", "restore that revision", message)
    return re.sub(r"--(revision|line)\b", r"`\1`", message)
