"""JWTs and the standby's own password, before and after a move."""

import pytest

from petcd.api import errors
from tests.harness.binaries import SERVER
from tests.harness.waiting import eventually
from tests.integration.ctl import conftest as ctl_fixtures
from tests.integration.standby.pairs import await_status, follow

pytestmark = pytest.mark.soak
ctl = ctl_fixtures.ctl


class Guarded:
    """A source with auth, and the flags of a standby that has its key for JWTs."""

    def __init__(self, new_cluster, directory, binary):
        (directory / "secret").write_text("s" * 32)
        self.password_file = directory / "password"
        self.password_file.write_text("root's")
        jwt = f"jwt,sign-method=HS256,priv-key={directory / 'secret'},ttl=10m"
        flags = {"auth-token": jwt, "bcrypt-cost": 4}
        self.source = new_cluster(binary=binary, flags=flags).start()[0]
        flags |= {"standby-user": "root", "standby-password-file": self.password_file}
        self._standby = new_cluster(flags=flags)
        for name in ("root", "admin"):
            self.source.client.call("Auth.UserAdd", name=name, password=f"{name}'s")
            self.source.client.call("Auth.UserGrantRole", user=name, role="root")
        self.source.client.call("Auth.AuthEnable")

    def token(self, name):
        answer = self.source.client.call("Auth.Authenticate", name=name, password=f"{name}'s")
        return (("token", answer.token),)

    def change_password(self, name):
        root = self.source.connect(metadata=self.token("root"))
        root.call("Auth.UserChangePassword", name=name, password="new")

    def start_standby(self, token):
        """The member, and a client of it that sends this token."""
        [member] = follow(self._standby, [self.source])
        client = member.connect(metadata=token)
        eventually(client.revision, despite=errors.EtcdError)
        return member, client


def test_a_jwt_of_the_source_works_here_before_and_after_a_promotion(
    ctl, new_cluster, tmp_path, source_binary
):
    pair = Guarded(new_cluster, tmp_path, source_binary)
    member, ours = pair.start_standby(pair.token("admin"))
    ours.put("k", lease=ours.grant(600).ID)

    assert ctl(member, "standby promote --user", "root:root's").code == 0

    ours.put("k", lease=ours.grant(600).ID)


def test_a_jwt_for_a_password_that_was_changed_before_the_seeding_is_refused(new_cluster, tmp_path):
    pair = Guarded(new_cluster, tmp_path, SERVER)
    old = pair.token("admin")
    pair.change_password("admin")
    member, _ = pair.start_standby(pair.token("root"))

    for side in (pair.source, member):
        with pytest.raises(errors.AuthOldRevision):
            side.connect(metadata=old).call("Auth.RoleAdd", name="gained")


def test_a_jwt_for_a_password_that_has_just_been_changed_is_refused(new_cluster, tmp_path):
    pair = Guarded(new_cluster, tmp_path, SERVER)
    _, ours = pair.start_standby(pair.token("admin"))

    pair.change_password("admin")

    with pytest.raises(errors.AuthOldRevision):
        ours.call("Auth.RoleAdd", name="gained")


def test_a_source_that_refuses_our_password_is_not_taken_to_be_gone(
    new_cluster, tmp_path, source_binary
):
    pair = Guarded(new_cluster, tmp_path, source_binary)
    _, ours = pair.start_standby(pair.token("admin"))
    pair.password_file.write_text("mistyped")
    pair.source.kill()
    pair.source.start()
    await_status(ours, lambda it: "cannot sign in as 'root'" in it.problem)

    with pytest.raises(errors.Status, match="refuses this cluster's credentials"):
        ours.call("Standby.Promote", force=True)

    pair.password_file.write_text("root's")
    await_status(ours, lambda it: not it.obstacles)
    ours.put("k")
