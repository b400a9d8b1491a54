"""`petcd-operator job TASK RESULT_FILE`: what the Jobs' pods run. It is not for users.

It never calls Kubernetes, and of `backup` it imports only `tasks`, `file_names` and `sealed_ca`.
"""

import asyncio
import os
import sys
from pathlib import Path

from pydantic import ValidationError

from petcd.destinations import DestinationError, NotFound
from petcd.formats.age import AgeError
from petcd.formats.bbolt import BadSnapshot
from petcd.system.signals import interrupt_on_sigterm
from petcd_operator.backup import tasks
from petcd_operator.backup.file_names import newest_file
from petcd_operator.backup.job import continuous
from petcd_operator.backup.job.store import Damaged, Failure, Locked, SnapshotStore
from petcd_operator.backup.tasks import Result

# Kubernetes keeps 4096 bytes, and a character can take six in JSON.
_MAX_RESULT_BYTES = 4096
_MAX_MESSAGE_CHARS = 600
_INTERRUPTED = 143


def main(argv: list[str]) -> int:
    if len(argv) != 2:
        print("petcd-operator job: this is for the operator's Jobs alone", file=sys.stderr)
        return 2
    # SIGTERM must raise, since the handlers of that exception remove a partial file or upload.
    interrupt_on_sigterm()
    try:
        result = _attempt(argv[0])
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    print(result.message, file=sys.stdout if result.succeeded else sys.stderr)
    Path(argv[1]).write_bytes(_encoded(result))
    return 0 if result.succeeded else tasks.GAVE_UP


def _encoded(result: Result) -> bytes:
    result = result.model_copy(update={"message": result.message[:_MAX_MESSAGE_CHARS]})
    encoded = result.model_dump_json(by_alias=True, exclude_none=True).encode()
    if len(encoded) > _MAX_RESULT_BYTES and result.sealed_ca:
        why = "it trusts too many earlier CAs to fit in a Job's answer"
        return _encoded(result.model_copy(update={"sealed_ca": None, "ca_problem": why}))
    return encoded


def _attempt(text: str) -> Result:
    try:
        task = tasks.TASK.validate_json(text)
    except ValidationError:
        message = "this image cannot read the operator's task; use an image of the same release"
        return Result(succeeded=False, message=message, clean=True)
    store = None
    try:
        store = SnapshotStore(task.place)
        return _perform(task, store)
    except (Failure, DestinationError, AgeError, BadSnapshot, OSError) as error:
        return Result(
            succeeded=False,
            message=task.place.in_users_words(str(error)),
            clean=not (store and store.touched),
            locked_until=error.until if isinstance(error, Locked) else None,
        )


async def _verify(task: tasks.Verify, store: SnapshotStore) -> Result:
    store.touched = True
    await store.remove_partial()
    try:
        facts = await store.check(Path(task.scratch_dir))
    except NotFound:
        await store.remove_companions()
        return Result(succeeded=True, message=f"there is no {store.location}")
    except Damaged as error:
        await store.remove()
        return Result(succeeded=True, message=str(error))
    return Result(succeeded=True, message=f"verified {store.location}", facts=facts)


async def _find(task: tasks.Find, store: SnapshotStore) -> Result:
    newest = newest_file(task.cluster_name, await store.names_in_folder(f"{task.cluster_name}-"))
    latest = await continuous.find(task)
    found = "a continuous backup" if latest else newest or "no backup"
    return Result(succeeded=True, message=f"found {found}", newest_file=newest, continuous=latest)


def _perform(task: tasks.Task, store: SnapshotStore) -> Result:
    if isinstance(task, tasks.Remove):
        asyncio.run(store.remove())
        return Result(succeeded=True, message=f"deleted {store.location}")
    if isinstance(task, tasks.Verify):
        return asyncio.run(_verify(task, store))
    if isinstance(task, tasks.Find):
        return asyncio.run(_find(task, store))
    if isinstance(task, tasks.Rehearse):
        return asyncio.run(continuous.rehearse(task))
    if isinstance(task, tasks.Save):
        # grpcio reads this as it loads. It would log each failed handshake, beside our own report.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        from petcd_operator.backup.job.save import save

        facts = asyncio.run(save(task, store))
        return Result(succeeded=True, message=f"verified {store.location}", facts=facts)
    from petcd_operator.backup.job.seed import seed

    return seed(task, store)
