"""What a cluster holds, and what a restore of its backup holds, in one form."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.backup.archive import Archive
from petcd.backup.points import Point
from petcd.backup.restoring.fetch import fetched
from petcd.backup.restoring.plan import Target
from petcd.destinations import open_destination
from petcd.formats import age
from petcd.formats.etcd.snapshot_file import unreported
from petcd.member.restore.database_import import DatabaseImport
from petcd.state.machine import StateMachine
from petcd.state.slices import finish
from petcd.storage.rocks.database import Rocks
from tests.harness.messages import EVERYTHING


@dataclass
class State:
    revision: int
    kvs: list
    #: The granted TTLs, each user's roles, each role's permissions, and whether auth is enabled.
    leases: dict
    users: dict
    roles: dict
    enabled: bool


@dataclass
class Restored:
    state: State
    point: Point
    warnings: list
    password_hashes: dict


def state_of(client):
    def auth(method, **fields):
        return client.call(f"Auth.{method}", **fields)

    found = client.get(**EVERYTHING)
    return State(
        found.header.revision,
        list(found.kvs),
        {it: client.time_to_live(it).grantedTTL for it in client.leases()},
        {it: list(auth("UserGet", name=it).roles) for it in auth("UserList").users},
        {it: list(auth("RoleGet", role=it).perm) for it in auth("RoleList").roles},
        auth("AuthStatus").enabled,
    )


def restore(place, identity=None, **target):
    """As `petcd backup restore` does it, but in this process, and opened as a member opens it."""
    archive = Archive(
        open_destination(str(place)), (), age.read_identities(identity) if identity else ()
    )
    with (
        tempfile.TemporaryDirectory() as scratch,
        fetched(archive, Target(**target), Path(scratch), unreported) as found,
        closing(Rocks(Path(scratch, "state"), lambda _: None, create=True)) as database,
    ):
        imported = DatabaseImport(found.file, None, 0)
        imported.fill(finish(StateMachine.load(database)))
        assert not imported.warnings
        machine = finish(StateMachine.load(database))
        store, auth = machine.store, machine.auth
        records = [record for _, record in sorted(store.index.records.items())]
        state = State(
            store.revision,
            [KeyValue.FromString(unframed(store.field(it))) for it in records],
            {it.id: it.ttl_s for it in machine.leases.by_id.values()},
            {name: list(it.roles) for name, it in auth.users.items()},
            {name: list(it.keyPermission) for name, it in auth.roles.items()},
            auth.enabled,
        )
        hashes = {name: it.password for name, it in auth.users.items()}
        return Restored(state, found.point, found.warnings, hashes)
