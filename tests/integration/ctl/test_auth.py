"""user, role and auth print what etcdctl prints, and do what it does."""

import pytest

from tests.harness.soak import in_soak
from tests.integration.ctl.tools import etcdctl, twins_of

CHANGES = (
    "role add r",
    "role add 'ä <&> r'",
    "role list",
    "role get r",
    "role grant-permission r read a",
    "role grant-permission r write a c",
    "role grant-permission r ReadWrite p/ --prefix",
    "role grant-permission r read z --from-key",
    "role grant-permission r read '' --prefix",
    "role grant-permission r write \udcff --prefix",
    "role get r",
    "user add ann:a:b",
    "user add b:ob --new-user-password secret",
    "user add cert --no-password",
    "user add piped --interactive=false",
    "user add asked",
    "user passwd ann",
    "user passwd piped --interactive=false",
    "user grant-role ann r",
    "user grant-role ann 'ä <&> r'",
    "user get ann",
    "user get cert",
    "user get ann --detail",
    "user list",
    "auth status",
    "user revoke-role ann r",
    "role revoke-permission r a",
    "role revoke-permission r a c",
    "role revoke-permission r p/ --prefix",
    "role revoke-permission r z --from-key",
    "role revoke-permission r '' --from-key",
    "role delete r",
    "user delete cert",
    "user add root:secret",
    "auth enable",
    "auth status --user root:secret",
    "user get root --detail --user root:secret",
    "user get ann --user ann:typed",
    "user get asked --user asked:typed",
    "user get piped --user piped:typed",
    "user get b:ob --user b:ob --password secret",
    "role list --user ann:typed",
    "auth disable --user root:secret",
)


@pytest.mark.parametrize("form", ["simple", "json", in_soak("fields"), in_soak("protobuf")])
def test_each_command(ctl, new_cluster, form):
    ours, theirs = twins_of(new_cluster, flags={"bcrypt-cost": 4})
    failed = []
    for line in CHANGES:
        expected = etcdctl(theirs, f"{line} -w {form}", stdin=b"typed\ntyped\n")
        assert ctl(ours, f"{line} -w {form}", stdin=b"typed\ntyped\n") == expected, line
        failed += [line] if expected.code not in (0, 4) else []
    assert failed == ["role list --user ann:typed"]


@pytest.mark.parametrize(
    ("line", "stdin", "code", "complaint"),
    [
        ("user add", b"", 128, "user add takes USER[:PASSWORD]"),
        ("user add :x", b"", 128, "USER is empty"),
        ("user add u", b"a\nb\n", 128, "differ"),
        ("user add u", b"", 128, "add -it"),
        ("user get nobody", b"", 1, "user name not found"),
        ("user list -w fields", b"", 4, "--write-out"),
        ("role get none", b"", 1, "role name not found"),
        ("role grant-permission r read", b"", 128, "KEY"),
        ("role grant-permission r all k", b"", 128, "expected read, write or readwrite"),
        ("role grant-permission r read a b --prefix", b"", 128, "exclude each other"),
        ("auth enable", b"", 1, "root user does not exist"),
    ],
)
def test_mistakes_end_with_etcdctls_code(ctl, server, line, stdin, code, complaint):
    ours = ctl(server, line, stdin=stdin)
    assert (ours.code, ours) == (code, etcdctl(server, line, stdin=stdin))
    assert complaint in ours.err


@pytest.mark.parametrize(
    "line",
    [
        "user add u:",
        "user add u --interactive=false",
        "user add u --new-user-password=",
        "user add u --no-password --new-user-password=x",
        "user passwd u --interactive=false",
        "role grant-permission r read '' b",
    ],
)
def test_unlike_etcdctl_it_takes_no_empty_password_and_drops_no_argument(ctl, server, line):
    assert ctl(server, line).code == 128
    assert ctl(server, "user list").text == ""


def test_making_a_tenant_warns_while_auth_is_disabled(ctl, new_cluster):
    [member] = new_cluster().start()
    for line in ("user add root:x", "user add a:x", "role add petcd:tenant", "role add a"):
        assert ctl(member, line).code == 0
    assert ctl(member, "user grant-role a a").err == ""
    granted = ctl(member, "user grant-role a petcd:tenant")
    assert granted.text == "Role petcd:tenant is granted to user a\n"
    assert "auth is disabled, so nothing confines this tenant" in granted.err
    assert ctl(member, "auth enable").code == 0
    granted = ctl(member, "user grant-role a petcd:tenant --user root:x")
    assert (granted.code, granted.err) == (0, "")
