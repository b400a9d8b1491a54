"""role add, delete, get, list, grant-permission and revoke-permission."""

import os
from collections.abc import Iterator

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from petcd.api.span import after
from petcd.cli.console.failure import BadArguments
from petcd.cli.console.formatting import quoted
from petcd.cli.console.syntax import CommandLine
from petcd.cli.ctl.access import ClusterAccess, utf8
from petcd.cli.ctl.action import Action
from petcd.cli.ctl.commands.keys import FROM_KEY, PREFIX, bounds
from petcd.cli.ctl.output import header_fields, show, show_done

_NO_END = b"\0"


def _role(line: CommandLine) -> str:
    return utf8(line.operands[0], "ROLE")


async def _add(line: CommandLine, access: ClusterAccess) -> None:
    response = await access.call(pb.AuthRoleAddRequest(name=_role(line)), pb.AuthRoleAddResponse)
    show_done(line.flags, response, f"Role {_role(line)} created")


async def _delete(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.AuthRoleDeleteRequest(role=_role(line))
    response = await access.call(request, pb.AuthRoleDeleteResponse)
    show_done(line.flags, response, f"Role {request.role} deleted")


async def _list(line: CommandLine, access: ClusterAccess) -> None:
    response = await access.call(pb.AuthRoleListRequest(), pb.AuthRoleListResponse)
    listed = " ".join(('"Roles" :', *map(quoted, response.roles)))
    fields = (*header_fields(response.header), listed)
    show(line.flags, response, simple=response.roles, fields=fields)


async def _get(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.AuthRoleGetRequest(role=_role(line))
    show_role(line, request.role, await access.call(request, pb.AuthRoleGetResponse))


def show_role(line: CommandLine, role: str, response: pb.AuthRoleGetResponse) -> None:
    show(line.flags, response, simple=_role_lines(role, response), fields=_role_fields(response))


def _role_lines(role: str, response: pb.AuthRoleGetResponse) -> Iterator[str]:
    yield f"Role {role}"
    for heading, kind in (("KV Read:", Permission.READ), ("KV Write:", Permission.WRITE)):
        yield heading
        for grant in response.perm:
            if grant.permType in (kind, Permission.READWRITE):
                key, end = grant.key, grant.range_end
                keys = _range_text(key, end) if end else _text(key)
                is_prefix = end == (after(key) or _NO_END)
                yield f"\t{keys} (prefix {_text(key)})" if is_prefix else f"\t{keys}"


def _role_fields(response: pb.AuthRoleGetResponse) -> Iterator[str]:
    yield from header_fields(response.header)
    for grant in response.perm:
        # etcdctl prints two spaces here.
        yield f'"PermType" :  {Permission.Type.Name(grant.permType)}'
        yield f'"Key" : {quoted(grant.key)}'
        yield f'"RangeEnd" : {quoted(grant.range_end)}'


def _text(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def _range_text(key: bytes, end: bytes) -> str:
    return f"[{_text(key)}, <open ended>" if end == _NO_END else f"[{_text(key)}, {_text(end)})"


def _bounds(line: CommandLine, operands: tuple[str, ...]) -> tuple[bytes, bytes]:
    key, end = bounds(operands, prefix=line.flags.prefix, from_key=line.flags.from_key)
    if not key and end:
        raise BadArguments("KEY is empty; name the first key, or use --prefix for all keys")
    return key or b"\0", end


async def _grant(line: CommandLine, access: ClusterAccess) -> None:
    text = line.operands[1]
    if (kind := dict(Permission.Type.items()).get(text.upper())) is None:
        raise BadArguments(f'bad permission type "{text}": expected read, write or readwrite')
    key, end = _bounds(line, line.operands[2:])
    grant = Permission(permType=kind, key=key, range_end=end)
    request = pb.AuthRoleGrantPermissionRequest(name=_role(line), perm=grant)
    response = await access.call(request, pb.AuthRoleGrantPermissionResponse)
    show_done(line.flags, response, f"Role {request.name} updated")


async def _revoke(line: CommandLine, access: ClusterAccess) -> None:
    key, end = _bounds(line, line.operands[1:])
    request = pb.AuthRoleRevokePermissionRequest(role=_role(line), key=key, range_end=end)
    response = await access.call(request, pb.AuthRoleRevokePermissionResponse)
    typed = os.fsencode(line.operands[1])
    keys = f"range {_range_text(typed, end)}" if end else f"key {_text(typed)}"
    show_done(line.flags, response, f"Permission of {keys} is revoked from role {request.role}")


ACTIONS = (
    Action("role add", "ROLE", "Add a role.", run=_add),
    Action("role delete", "ROLE", "Delete a role, and take it from its users.", run=_delete),
    Action("role get", "ROLE", "Print a role's permissions.", run=_get),
    Action("role list", "", "List the roles.", run=_list),
    Action(
        "role grant-permission",
        "ROLE read|write|readwrite KEY [RANGE_END]",
        "Let a role read or write keys.",
        (PREFIX, FROM_KEY),
        run=_grant,
    ),
    Action(
        "role revoke-permission",
        "ROLE KEY [RANGE_END]",
        "Take back a permission, named as it was granted.",
        (PREFIX, FROM_KEY),
        run=_revoke,
    ),
)
