"""The global flags and their variables: TLS, passwords, discovery and limits."""

import subprocess

import pytest

from tests.harness.binaries import clean_environment
from tests.harness.dns import DOMAIN, Dns
from tests.harness.pki import LOOPBACK, Authority
from tests.integration.ctl.tools import OURS, THEIRS, Outcome, etcdctl, finish, started, words


@pytest.fixture(scope="module")
def secure(module_cluster, tmp_path_factory):
    pki = Authority(tmp_path_factory.mktemp("pki"))
    member = module_cluster(pki=pki)[0]
    member.flags |= pki.issue("m", [f"a.{DOMAIN}", *LOOPBACK]).flags()
    member.start().wait_ready().client.put("k", "v")
    return member


@pytest.fixture(scope="module")
def guarded(module_cluster):
    member = module_cluster().start()[0]
    for line in ("user add root --new-user-password a:b", "user add ann:x", "auth enable"):
        assert etcdctl(member, line).code == 0
    return member


def test_variables_stand_for_flags(ctl, secure):
    files = {"CACERT": secure.tls.ca, "CERT": secure.tls.cert, "KEY": secure.tls.key}
    settings = files | {"ENDPOINTS": secure.client_url, "WRITE_OUT": "json", "API": 3, "HEX": ""}
    env = {f"ETCDCTL_{name}": str(value) for name, value in settings.items()}
    ours = ctl(None, "get k", env=env)
    assert (ours, ours.text[0], ours.err) == (etcdctl(None, "get k", env=env), "{", "")


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("ENDPOINTS", "127.0.0.1:0", 1),
        ("API", "2", 1),
        ("HEX", "secret", 1),
        ("PASWORD", "secret", 0),
    ],
)
def test_a_variable_that_is_not_in_effect_is_named(ctl, server, name, value, code):
    outcome = ctl(server, "get k", env={f"ETCDCTL_{name}": value})
    assert (outcome.code, f"ETCDCTL_{name}" in outcome.err) == (code, True)
    assert code or value not in outcome.err


def test_every_flag_and_command_of_etcdctl_is_taken_or_refused_by_name(ctl, nobody):
    def listed(heading, *command):
        text = etcdctl(nobody, "", *command, "--help").text.partition(f"\n{heading}:\n")[2]
        return [row.strip() for row in text.partition("\n\n")[0].splitlines()]

    def flags(*command):
        rows = listed("OPTIONS", *command)
        return ["--" + row.partition("--")[2].partition("=")[0].removesuffix("[") for row in rows]

    commands = [row.partition("\t")[0] for row in listed("COMMANDS")]
    assert {"get", "member add", "user add"} <= set(commands)
    shared = flags()
    assert "--cacert" in shared
    for command in set(commands) - {"help"}:
        ours = ctl(nobody, f"{command} --help")
        if ours.code:
            assert f'"{command.split()[0]}' in ours.err
            assert "is not supported: use" in ours.err
            continue
        for flag in {*shared, *flags(*command.split())} - {"--help"}:
            if f" {flag} " not in ours.text:
                refusal = ctl(nobody, f"{command} {flag}=true")
                assert (refusal.code, refusal.err.split()[1:4]) == (4, [flag, "is", "not"])


def test_tls(ctl, secure, nobody, tmp_path):
    ca, *own = secure.tls.etcdctl_args()
    bare = secure.client_url.removeprefix("https://")
    dead = nobody.replace("http:", "https:")
    skip = "--insecure-skip-tls-verify"
    for target, trust in ((secure, ca), (bare, ca), (f"{dead},{secure.client_url}", skip)):
        assert ctl(target, "get k", trust, *own).text == "k\nv\n"
    assert ctl(secure, "endpoint status --cluster", skip, *own).text.startswith(secure.client_url)
    assert "given together" in ctl(secure, "get k", ca, own[0]).err
    stranger = f"--cacert={Authority(tmp_path, 'stranger').cert}"
    with started(OURS, secure, "get k --command-timeout=2s", stranger, *own) as process:
        [complaint] = finish(process).err.splitlines()
    assert "CERTIFICATE_VERIFY_FAILED" in complaint


def test_tls_can_be_demanded_of_an_endpoint_without_a_scheme(ctl, server):
    bare = server.client_url.removeprefix("http://")
    assert ctl(bare, "get k").code == 0
    assert ctl(bare, "get k --insecure-transport=false --command-timeout=300ms").code == 1


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("get k --user root:a:b", 0),
        ("get k --user root --password a:b", 0),
        ("get k", 1),
        ("get k --user ann:x", 1),
        ("get k --user ann:wrong", 2),
        ("endpoint status --user ann:x", 0),
        ("endpoint status --user ann:wrong", 2),
        ("watch k --user ann:x", 5),
        ("lock l --user ann:x", 1),
    ],
)
def test_passwords(ctl, guarded, line, code):
    # Signing in takes an entry of the log, whose index the status shows.
    ours, theirs = (run(guarded, line).without(rb", \d+, \d+, \n") for run in (ctl, etcdctl))
    assert (ours, ours.code) == (theirs, code)


def test_health_needs_a_user_but_no_right(ctl, guarded):
    for flag, code in (("--user=ann:x", 0), ("--user=ann:wrong", 1), ("", 1)):
        assert ctl(guarded, f"endpoint health {flag}").code == code
    assert "is healthy" in ctl(guarded, "endpoint health --cluster --user=ann:x").text


def test_a_password_and_then_a_value_come_from_standard_input(ctl, guarded):
    put = ctl(guarded, "put v --user root --debug", stdin=b"a:b\r\none\ntwo")
    assert (put.text, put.err) == ("OK\n", f"endpoints={guarded.client_url} user=root\n")
    assert etcdctl(guarded, "get v --user root:a:b").text == "v\none\ntwo\n"


def test_timeouts_and_size_limits(ctl, server, client, nobody):
    assert ctl(nobody, "get k --command-timeout=100ms").code == 1
    assert ctl(nobody, "watch k --command-timeout=100ms").code == 1
    assert ctl(nobody, "get k --user a:b --dial-timeout=100ms").code == 2
    assert ctl(server, "put k --command-timeout=0", stdin=bytes(2000)).code == 0
    assert ctl(server, "get k --keepalive-time=999h --max-recv-bytes=4294967295").code == 0
    assert "larger than max" in ctl(server, "get k --max-recv-bytes=1000").err
    assert "larger than max" in ctl(server, "put k --max-request-bytes=1000", stdin=bytes(2000)).err


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        (b"--user=a:\xff", "the password is not UTF-8"),
        ("--password=x", "--password needs --user"),
        ("--discovery-srv-name=x", "needs --discovery-srv"),
        ("--discovery-srv=no..domain", "exclude each other"),
        ("--endpoints=ftp://127.0.0.1:0", "the scheme ftp"),
    ],
)
def test_flags_that_can_have_no_effect_are_refused(ctl, nobody, flag, complaint):
    outcome = ctl(nobody, "get k", flag)
    assert (outcome.code, complaint in outcome.err) == (128, True)


@pytest.mark.soak
def test_discovery(secure, server, client, tmp_path):
    def run(program, line):
        arguments = words(None, f"get k -d {DOMAIN} {line}", *secure.tls.etcdctl_args())
        command = [*dns.wrapper, *program, *arguments]
        done = subprocess.run(command, capture_output=True, env=clean_environment())
        return Outcome(done.returncode, done.stdout, done.stderr.decode())

    client.put("k", "plain")
    with Dns(tmp_path) as dns:
        for service, member in (("etcd-client-ssl", secure), ("etcd-client-blue", server)):
            dns.srv(service, f"a.{DOMAIN}", member.client_url.rpartition(":")[2])
        dns.start()
        assert run(OURS, "").text == run(THEIRS, "").text == "k\nv\n"
        assert run(OURS, "--discovery-srv-name blue").text == "k\nplain\n"
        strict = "--insecure-discovery=false --command-timeout=2s"
        assert "no TLS endpoint" in run(OURS, f"{strict} --discovery-srv-name blue").err
        # The certificate names the host, but not the domain.
        assert "Hostname Verification" in run(OURS, strict).err
