"""get, put and del print what etcdctl prints, and do what it does."""

import pytest

from tests.harness.messages import EVERYTHING
from tests.integration.ctl.tools import OURS, etcdctl, finish, started, twins_of

FORMATS = ("simple", "json", "fields", "protobuf")
ODD = b'\xff\xfe "q" \\ <&> \n\r\t\x07\x7f ' + "é 世\u00a0\u2028😀\U000e0001 $(id) %s {}".encode()


@pytest.fixture(scope="module")
def twins(module_cluster):
    members = twins_of(module_cluster)
    for member in members:
        member.client.grant(3600, ID=0xFF)
    return members


@pytest.fixture(scope="module")
def stocked(module_cluster):
    member = module_cluster().start()[0]
    pairs = [("b", "1"), ("a/2", "3"), ("a/1", "4"), ("a/2", "2"), ("a/3", ""), ("c\0d", "\0")]
    for key, value in (*pairs, (ODD, ODD), (b"\xff\xff", "last")):
        member.client.put(key, value)
    member.client.grant(3600, ID=-5)
    member.client.put("leased", "v", lease=-5)
    return member


@pytest.mark.parametrize(
    "line",
    [
        *(f"get '' --prefix -w {form}" for form in FORMATS),
        *(f"get absent -w {form}" for form in FORMATS),
        *(f"get a/ --prefix --sort-by={by}" for by in ("CREATE", "modify", "Value", "VERSION")),
        "get b",
        "get a/1 a/3",
        "get b ''",
        "get b --from-key --hex",
        "get '' --from-key --keys-only",
        "get a/ --prefix --order DESCEND --limit 0x2 -wjson",
        "get a/ --prefix --sort-by KEY --order ascend --limit -1 --print-value-only",
        "get a/ --prefix --count-only -w=fields",
        "get a/2 --rev 3 --consistency s",
        "--hex get --prefix=false -- a/",
    ],
)
def test_reads(ctl, stocked, line):
    theirs = etcdctl(stocked, line)
    assert theirs.code == 0, theirs.err
    assert ctl(stocked, line) == theirs


@pytest.mark.parametrize("prefix", [b"\xff", b"\xff\xff", ODD[:9]])
def test_a_prefix_is_bytes(ctl, stocked, prefix):
    ours = ctl(stocked, "get --prefix", prefix)
    assert ours == etcdctl(stocked, "get --prefix", prefix)
    assert ours.out.startswith(prefix)


@pytest.mark.parametrize(
    ("line", "code", "complaint"),
    [
        ("get", 128, "get takes KEY [RANGE_END]"),
        ("get a b --prefix", 128, "exclude each other"),
        ("del a --prefix --from-key", 128, "exclude each other"),
        ("get a --keys-only --count-only -w fields", 128, "exclude each other"),
        ("get a --count-only", 128, "--write-out=fields"),
        ("get a --print-value-only -w json", 128, "--write-out=simple"),
        ("get a --consistency x", 4, '--consistency "x": expected one of l, s'),
        ("get a --order up", 4, "--order"),
        ("get a --sort-by size", 4, "--sort-by"),
        ("get a -w yaml", 4, '--write-out "yaml"'),
        ("get a -w table", 4, '--write-out "table"'),
        ("get a --limit x", 1, 'invalid argument "x" for --limit'),
        ("get a --prefx", 1, "unknown flag: --prefx; did you mean --prefix?"),
        ("get ''", 1, "key is not provided"),
        ("get a --rev 999", 1, "future revision"),
        ("put a", 128, "standard input"),
        ("put a -1", 1, "put -- first"),
        ("put a b --ignore-value", 128, "--ignore-value"),
        ("put a b --lease 0x5", 128, "bad lease ID"),
        ("put a b --lease ffffffffffffffff", 128, "bad lease ID"),
        ("put a b --lease 5", 1, "lease not found"),
        ("compaction", 128, "REVISION"),
        ("compaction x", 1, 'bad revision "x"'),
        ("get a --cacert=", 128, "--cacert is empty"),
        ("get a --cacert=/absent", 128, "cannot read /absent"),
    ],
)
def test_mistakes_end_with_etcdctls_code(ctl, stocked, line, code, complaint):
    ours = ctl(stocked, line)
    assert (ours.code, etcdctl(stocked, line).code, ours.out) == (code, code, b"")
    assert complaint in ours.err


@pytest.mark.parametrize(("line", "code"), [("put b two words", 128), ("del b -w table", 4)])
def test_unlike_etcdctl_a_command_that_is_not_understood_changes_nothing(ctl, stocked, line, code):
    before = stocked.client.revision()
    assert ctl(stocked, line).code == code
    assert stocked.client.revision() == before


@pytest.mark.parametrize("form", FORMATS)
def test_writes(ctl, twins, form):
    ours, theirs = twins
    for line, *more, stdin in (
        ("put a 1 --prev-kv --lease ff", b""),
        ("put a 2 --prev-kv --ignore-lease --hex", b""),
        ("put a --ignore-value --prev-kv", b"unread"),
        ("put b ''", b"unread"),
        ("put -- -c -1", b""),
        ("put", ODD, ODD, b""),
        ("put d", b"\0" + ODD + b"\n\n"),
        ("del a c --range", b""),
        ("del absent --prev-kv", b""),
        ("del --prefix --prev-kv -- -", b""),
        ("del d --from-key --prev-kv", b""),
    ):
        expected = etcdctl(theirs, f"-w {form} {line}", *more, stdin=stdin)
        assert expected.code == 0, expected.err
        assert ctl(ours, f"-w {form} {line}", *more, stdin=stdin) == expected, line
        assert ours.client.get(**EVERYTHING) == theirs.client.get(**EVERYTHING), line


def test_compaction_under_both_names(ctl, twins):
    for name in ("compaction --physical", "compact"):
        [revision] = {member.client.put("k").header.revision for member in twins}
        done = ctl(twins[0], f"{name} {revision}")
        assert (done, done.code) == (etcdctl(twins[1], f"{name} {revision}"), 0)
        assert "compacted" in ctl(twins[0], f"get k --rev {revision - 1}").err


def test_a_range_that_may_be_a_slip_gets_a_warning(ctl, stocked):
    assert "--range" in ctl(stocked, "del x y").err
    assert ctl(stocked, "del x y --range").err == ""


def test_a_process_passes_bytes_through_in_any_locale(server, client):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with started(OURS, server, "put", ODD, env=env) as process:
        assert finish(process, ODD * 10_000).text == "OK\n"
    assert client.kv(ODD).value == ODD * 10_000
    with started(OURS, server, "get -w fields", ODD, env=env) as process:
        assert finish(process) == etcdctl(server, "get -w fields", ODD)
    with started(OURS, server, "get", ODD) as process:
        process.stdout.close()  # as `| head` does
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.fixture(scope="module")
def long_values(module_cluster):
    member = module_cluster().start()[0]
    member.client.put_all((f"k{number}", "v" * 200_000) for number in range(5))
    return member


@pytest.mark.parametrize(
    "line",
    [
        *(f"get k --prefix --limit 4 -w {form}" for form in FORMATS),
        "get absent -w fields",
        "get k --prefix --count-only -w fields",
        "get k --from-key --keys-only --rev 4 --consistency s",
        "get k1 --print-value-only",
    ],
)
def test_a_streamed_get_prints_what_a_plain_one_does(ctl, long_values, line):
    plain = ctl(long_values, line)
    assert plain.code == 0, plain.err
    assert ctl(long_values, line, "--stream") == plain


def test_a_streamed_get_takes_more_than_fits_a_message_but_no_other_order(ctl, long_values):
    line = "get k --prefix --max-recv-bytes=600000"
    assert ctl(long_values, line).code != 0
    assert len(ctl(long_values, line, "--stream").text) > 1_000_000
    assert "leave out --sort-by" in ctl(long_values, line, "--stream", "--order=descend").err
