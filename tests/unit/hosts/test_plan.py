"""What the role decides for each shape of inventory. A host is a letter, and its ID that in hex."""

import re

import pytest
from petcd_role import Refused, folder
from petcd_role.plan import plan


def url(name):
    return f"https://{name}:2380"


def listing(names):
    return ",".join(f"{name}={url(name)}" for name in names)


def cluster(names, *, unstarted="", learners="", cluster_id=1):
    members = [
        {"ID": int(name, 16), "name": name, "peerURLs": [url(name)], "isLearner": name in learners}
        | ({} if name in unstarted else {"clientURLs": [f"https://{name}:2379"]})
        for name in names
    ]
    return {"id": cluster_id, "members": members}


def blank(**found):
    nothing = ("has_data", "left_data", "port_taken", "ready", "cluster", "ca", "silence")
    return dict.fromkeys((*nothing, "standby_state")) | {"former": {}, "foreign_dirs": []} | found


def stopped(name, of="abc", state="existing", **found):
    former = {
        "ETCD_NAME": name,
        "ETCD_DATA_DIR": "/old",
        "ETCD_INITIAL_ADVERTISE_PEER_URLS": url(name),
        "ETCD_INITIAL_CLUSTER": listing(of),
        "ETCD_INITIAL_CLUSTER_STATE": state,
    }
    return blank(**{"former": former, "has_data": True, "data_owner": "petcd"} | found)


def serving(name, view=None, **found):
    return stopped(name, ready=True, cluster=view or cluster("abc"), endpoint=name, **found)


def each(make, names, *arguments, **options):
    return {name: make(name, *arguments, **options) for name in names}


@pytest.fixture
def decide(tmp_path):
    def decide(found, changed=(), **common):
        wanted = [
            {"name": name, "peer_url": url(name), "sans": [], "user": "petcd", "tls": True}
            | {"is_standby": False, "manage_service": True, "controller_dir": str(tmp_path)}
            | common
            | dict(changed).get(name, {})
            for name in found
        ]
        return plan(list(found), wanted, list(found.values()))

    return decide


def steps(decided):
    return {
        name: (step["first"], step["bootstrap"]["state"]) for name, step in decided["hosts"].items()
    }


def test_blank_hosts_found_a_cluster_together(decide):
    decided = decide({name: blank() for name in "abc"})
    assert steps(decided) == dict.fromkeys("abc", ("start", "new"))
    assert decided["settled"] == {"cluster": listing("abc"), "state": "existing"}


def test_a_founding_that_was_cut_short_goes_on(decide):
    found = {"a": stopped("a", state="new"), "b": stopped("b", state="new", has_data=False)}
    assert steps(decide(found | {"c": blank()})) == dict.fromkeys("abc", ("start", "new"))


def test_only_members_that_are_down_start_out_of_turn(decide):
    decided = decide(each(serving, "ab") | {"c": stopped("c")})
    assert [first for first, _ in steps(decided).values()] == ["nothing", "nothing", "start"]


def test_each_joiner_is_told_of_the_members_before_it_and_half_joined_ones_go_first(decide):
    view = cluster("abf", learners="f")
    decided = decide(each(serving, "ab", view) | {"c": blank(), "d": blank(), "f": stopped("f")})
    assert decided["joiners"] == ["f", "c", "d"]
    assert [decided["hosts"][name]["bootstrap"] for name in "fcd"] == [
        {"cluster": listing(names), "state": "existing"} for names in ("abf", "abcf", "abcdf")
    ]


def test_a_founder_that_is_late_joins(decide):
    decided = decide(each(serving, "ab", cluster("abc", unstarted="c")) | {"c": blank()})
    assert steps(decided)["c"] == ("join", "existing")


def test_without_the_service_a_started_member_keeps_its_file(decide):
    decided = decide(each(serving, "abc", state="new"), manage_service=False)
    assert steps(decided) == dict.fromkeys("abc", ("start", "new"))


TRIO = each(serving, "abc")
REFUSALS = {
    "a host leaves": (each(serving, "ab"), {}, "member remove c`"),
    "a host is swapped": (each(serving, "ab") | {"d": blank()}, {}, "member remove c`"),
    "a host is wiped": (TRIO | {"c": blank()}, {}, "c has lost its data"),
    "a removed member returns": (TRIO | {"d": stopped("d")}, {}, "d has data, but is no member"),
    "two clusters": (
        TRIO | {"d": serving("d", cluster("d", cluster_id=2))},
        {},
        "[a, b, c] and [d] are different clusters",
    ),
    "a member was made a cluster by force": (
        TRIO | {"c": serving("c", cluster("c"))},
        {},
        "[a, b] and [c] are different clusters",
    ),
    "two stopped clusters": ({it: stopped(it, of=it) for it in "ab"}, {}, "a and the inventory"),
    "a host leaves a stopped cluster": (each(stopped, "ab"), {}, "differ on c=https://c:2380"),
    "a host joins a stopped cluster": (each(stopped, "abc") | {"d": blank()}, {}, "has quorum"),
    "a majority is wiped": ({"a": stopped("a"), "b": blank(), "c": blank()}, {}, "data on b, c"),
    "all are wiped": (each(stopped, "abc", has_data=False), {}, "none of a, b, c has its data"),
    "the founders change halfway": (
        {"a": stopped("a", state="new"), "d": blank()},
        {},
        "a and the inventory differ",
    ),
    "the first run had a wrong address": (
        each(stopped, "abc", state="new"),
        {"c": {"peer_url": url("d")}},
        "If this cluster has never served, stop its members",
    ),
    "data of unknown origin": ({"a": stopped("a", former={})}, {}, "no petcd.env"),
    "a server of unknown origin": ({"a": blank(port_taken=True)}, {}, "already has a server"),
    "the data is left behind": (TRIO | {"c": serving("c", left_data=True)}, {}, "data in /old"),
    "a new address": (TRIO, {"c": {"peer_url": url("d")}}, "member update c --peer-urls"),
    "a new name": (TRIO, {"c": {"name": "d"}}, "c has the data of c"),
    "a new user": (TRIO, {"c": {"user": "etcd"}}, "belongs to petcd"),
    "TLS goes": (TRIO, {name: {"tls": False} for name in "abc"}, "petcd_tls cannot change"),
    "TLS differs": (TRIO, {"c": {"tls": False}}, "petcd_tls differs between a and c"),
    "twins": (TRIO, {"c": {"peer_url": url("a")}}, "a, c have the same peer URL"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_an_inventory_that_could_split_or_refound_the_cluster_is_refused(decide, case):
    found, changed, message = REFUSALS[case]
    with pytest.raises(Refused, match=re.escape(message)):
        decide(found, changed)


def test_wholly_new_hosts_do_not_found_the_cluster_again(decide, tmp_path):
    folder.note_founded(tmp_path, dry=False)
    with pytest.raises(Refused, match="has run before"):
        decide({name: blank() for name in "def"})


def test_without_the_service_a_new_host_must_be_added_by_hand(decide):
    with pytest.raises(Refused, match="member add d --peer-urls https://d:2380"):
        decide(TRIO | {"d": blank()}, manage_service=False)


def test_a_source_is_given_only_to_a_new_or_fenced_cluster_and_kept_until_the_promotion(decide):
    with pytest.raises(Refused, match="data of its own"):
        decide(each(serving, "abc", standby_state="NONE"), is_standby=True)
    with pytest.raises(Refused, match="cannot be unset"):
        decide(each(serving, "abc", standby_state="FOLLOWING"))
    with pytest.raises(Refused, match="set on only one of a and c"):
        decide({name: blank() for name in "abc"}, {"c": {"is_standby": True}})
    assert decide(each(serving, "abc", standby_state="PROMOTED"))
    fenced = decide(each(stopped, "abc"), is_standby=True)
    assert steps(fenced) == dict.fromkeys("abc", ("start", "existing"))
