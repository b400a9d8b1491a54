"""The check "certificates" before a promotion, on real files."""

import time

import pytest

from petcd.api.pb.standby_pb2 import Check
from petcd.config.sources import loader
from petcd.member.source_inspector import SourceInspector
from petcd.standby import client_checks
from tests.harness.pki import Authority

DAY_S = 24 * 3600


@pytest.fixture
def old_ca(tmp_path):
    return Authority(tmp_path, "old")


@pytest.fixture
def new_ca(tmp_path):
    return Authority(tmp_path, "new")


@pytest.fixture
def check(old_ca):
    """By default the standby keeps the source's CA, and its certificates have long to live."""
    client = old_ca.issue("root")
    dialling = {"standby-cacert": client.ca, "standby-cert": client.cert, "standby-key": client.key}
    usual = {
        **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), "https://127.0.0.1:1"),
        **old_ca.issue("server").flags(),
        **dialling,
    }

    def run(changes, *, source_has_tls=True, has_auth=True, days_ago=20):
        flags = [f"--{name}={value}" for name, value in (usual | changes).items() if value]
        config = loader.load(flags, {})
        return client_checks.certificates(
            config,
            SourceInspector(config).certificates(),
            source_has_tls=source_has_tls,
            has_auth=has_auth,
            now_s=time.time() - days_ago * DAY_S,
        )

    return run


def doubt(check):
    assert check.verdict == Check.WARNING
    assert ";" not in check.detail, "there is more than one doubt"
    return check.detail


def test_keeping_the_old_ca_passes_and_names_what_clients_may_dial(check):
    found = check({})
    assert found.verdict == Check.PASSED
    assert "[127.0.0.1, ::1, localhost]" in found.detail


def test_a_server_certificate_of_another_ca(check, new_ca):
    server = new_ca.issue("server")
    found = doubt(check({"cert-file": server.cert, "key-file": server.key}))
    assert 'refuse --cert-file: certificate "server" is signed by an unknown authority' in found


def test_trusting_another_ca(check, new_ca):
    assert "would be refused here" in doubt(check({"trusted-ca-file": new_ca.cert}))


def test_a_self_signed_certificate(check):
    assert "--auto-tls" in doubt(check({"cert-file": "", "key-file": "", "auto-tls": "true"}))


def test_an_advertised_name_that_the_certificate_lacks(check):
    assert "does not cover new" in doubt(check({"advertise-client-urls": "https://new:1"}))


def test_client_certificates_on_one_side_only(check):
    assert "the source does not" in doubt(check({"standby-cert": "", "standby-key": ""}))
    open_to_all = {"trusted-ca-file": "", "client-cert-auth": ""}
    assert "whom the source keeps out" in doubt(check(open_to_all, has_auth=False))


def test_cn_users_need_client_cert_auth(check):
    assert "certificate's CN" in doubt(check({"client-cert-auth": ""}))
    assert check({"client-cert-auth": ""}, has_auth=False).verdict == Check.PASSED


def test_tls_on_one_side_only(check):
    plain = dict.fromkeys(("listen-client-urls", "advertise-client-urls"), "http://127.0.0.1:1")
    plain |= dict.fromkeys(("cert-file", "key-file", "trusted-ca-file", "client-cert-auth"), "")
    assert "this cluster does not" in doubt(check(plain))
    assert "the source does not" in doubt(check({}, source_has_tls=False))
    assert check(plain, source_has_tls=False).verdict == Check.PASSED


def test_expiry_within_a_week(check):
    found = check({}, days_ago=0)
    assert found.verdict == Check.WARNING
    assert "--cert-file, or its CA, expires in 24 hours; --standby-cert" in found.detail
