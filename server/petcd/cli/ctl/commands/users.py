"""user add, delete, get, list, passwd, grant-role and revoke-role."""

import sys
from contextlib import suppress

from petcd.api import errors, tenants
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from petcd.cli.console.failure import BadArguments, CommandError, ExitCode
from petcd.cli.console.passwords import read_password
from petcd.cli.console.streams import print_error, print_lines
from petcd.cli.console.syntax import CommandLine, Flag, switch
from petcd.cli.ctl.access import ClusterAccess, utf8
from petcd.cli.ctl.action import WITHOUT_FIELDS, Action
from petcd.cli.ctl.commands.roles import show_role
from petcd.cli.ctl.output import show, show_done
from petcd.config.kinds import BOOL, STRING
from petcd.state.auth.store import ROOT


def _user(line: CommandLine) -> str:
    return utf8(line.operands[0], "USER")


def _checked(password: str) -> str:
    # An unset variable, or `kubectl exec` without -i, must not let everybody in as this user.
    if not password:
        raise BadArguments("the password is empty; to type it through kubectl exec, add -it")
    return utf8(password, "the password")


def _new_password(line: CommandLine, user: str) -> str:
    def ask(prompt: str) -> str:
        if not sys.stdin.isatty():
            print_lines([prompt])
        return _checked(read_password(prompt))

    if not line.flags.interactive:
        return _checked(read_password().strip())
    password = ask(f"Password of {user}: ")
    if ask(f"Type password of {user} again for confirmation: ") != password:
        raise BadArguments("the two passwords differ")
    return password


async def _add(line: CommandLine, access: ClusterAccess) -> None:
    user, password, has_flag = _user(line), "", "new-user-password" in line.given
    if line.flags.no_password:
        if has_flag:
            raise BadArguments("--no-password and --new-user-password exclude each other")
    elif has_flag:
        password = _checked(line.flags.new_user_password)
    elif ":" in user:
        user, _, typed = user.partition(":")
        if not user:
            raise BadArguments("USER is empty")
        password = _checked(typed)
    else:
        password = _new_password(line, user)
    request = pb.AuthUserAddRequest(name=user, password=password)
    request.options.no_password = line.flags.no_password
    response = await access.call(request, pb.AuthUserAddResponse)
    show_done(line.flags, response, f"User {user} created")


async def _delete(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.AuthUserDeleteRequest(name=_user(line))
    response = await access.call(request, pb.AuthUserDeleteResponse)
    show_done(line.flags, response, f"User {request.name} deleted")


async def _get(line: CommandLine, access: ClusterAccess) -> None:
    user = _user(line)
    if line.flags.write_out == "fields" and not line.flags.detail:
        raise CommandError(
            '--write-out "fields": user get prints it with --detail', ExitCode.BAD_FEATURE
        )
    async with access.connect() as cluster:
        found = await cluster.call(pb.AuthUserGetRequest(name=user), pb.AuthUserGetResponse)
        if not line.flags.detail:
            show(line.flags, found, simple=(f"User: {user}", " ".join(("Roles:", *found.roles))))
            return
        print_lines([f"User: {user}"])
        for role in found.roles:
            print_lines([""])
            try:
                held = await cluster.call(pb.AuthRoleGetRequest(role=role), pb.AuthRoleGetResponse)
            except errors.RoleNotFound:
                if role != ROOT:
                    raise
                # This role gives every right without having been added, as under the operator.
                everything = Permission(permType=Permission.READWRITE, range_end=b"\0")
                held = pb.AuthRoleGetResponse(header=found.header, perm=[everything])
            show_role(line, role, held)


async def _list(line: CommandLine, access: ClusterAccess) -> None:
    response = await access.call(pb.AuthUserListRequest(), pb.AuthUserListResponse)
    show(line.flags, response, simple=response.users)


async def _passwd(line: CommandLine, access: ClusterAccess) -> None:
    user = _user(line)
    request = pb.AuthUserChangePasswordRequest(name=user, password=_new_password(line, user))
    response = await access.call(request, pb.AuthUserChangePasswordResponse)
    show_done(line.flags, response, "Password updated")


async def _grant_role(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.AuthUserGrantRoleRequest(user=_user(line), role=utf8(line.operands[1], "ROLE"))
    response = await access.call(request, pb.AuthUserGrantRoleResponse)
    show_done(line.flags, response, f"Role {request.role} is granted to user {request.user}")
    if request.role == tenants.ROLE:
        # The role is granted, so the command has succeeded even if this question fails.
        with suppress(errors.EtcdError, CommandError):
            if not (await access.call(pb.AuthStatusRequest(), pb.AuthStatusResponse)).enabled:
                print_error(
                    "Warning: auth is disabled, so nothing confines this tenant until you add the "
                    "user root and run `petcd ctl auth enable`"
                )


async def _revoke_role(line: CommandLine, access: ClusterAccess) -> None:
    request = pb.AuthUserRevokeRoleRequest(name=_user(line), role=utf8(line.operands[1], "ROLE"))
    response = await access.call(request, pb.AuthUserRevokeRoleResponse)
    show_done(line.flags, response, f"Role {request.role} is revoked from user {request.name}")


_INTERACTIVE = Flag("interactive", BOOL, "true", "false: read the password once, with no prompt")
_ADD_FLAGS = (
    _INTERACTIVE,
    Flag("new-user-password", STRING, "", "the password; USER may then have a colon"),
    switch("no-password", "the user signs in only by certificate"),
)
_DETAIL = switch("detail", "print the permissions of each role too")

ACTIONS = (
    Action("user list", "", "List the users.", run=_list, formats=WITHOUT_FIELDS),
    Action("user add", "USER[:PASSWORD]", "Add a user.", _ADD_FLAGS, run=_add),
    Action("user delete", "USER", "Delete a user.", run=_delete),
    Action("user get", "USER", "Print a user's roles.", (_DETAIL,), run=_get),
    Action("user passwd", "USER", "Change a user's password.", (_INTERACTIVE,), run=_passwd),
    Action("user grant-role", "USER ROLE", "Give a user a role.", run=_grant_role),
    Action("user revoke-role", "USER ROLE", "Take a role from a user.", run=_revoke_role),
)
