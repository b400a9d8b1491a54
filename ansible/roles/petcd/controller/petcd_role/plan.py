"""Compares the inventory with the cluster that exists, and says who starts and who joins.

The cluster's own member list decides. If no member can give it, the hosts' environment files do,
and the membership may not change.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from petcd_role import Json, Refused
from petcd_role.folder import FOUNDED

_CLUSTER, _STATE = "ETCD_INITIAL_CLUSTER", "ETCD_INITIAL_CLUSTER_STATE"
_PEER_URL = "ETCD_INITIAL_ADVERTISE_PEER_URLS"


@dataclass(frozen=True)
class Host:
    label: str
    wanted: Json
    found: Json

    @property
    def url(self) -> str:
        return str(self.wanted["peer_url"])

    @property
    def has_data(self) -> bool:
        return bool(self.found["has_data"])

    @property
    def former(self) -> dict[str, str]:
        """Its environment file; empty if it has none."""
        return dict(self.found["former"])


def plan(hosts: list[str], wanted: list[Json], found: list[Json]) -> Json:
    """Raises Refused, with every reason."""
    every = [Host(*each) for each in zip(hosts, wanted, found, strict=True)]
    _refuse(_inventory_faults(every))
    _refuse(fault for host in every for fault in _host_faults(host))
    _refuse(_standby_faults(every))
    members = _member_list(every)
    joiners: list[Host]
    if members is None:
        _refuse(_faults_without_list(every))
        steps, joiners = _without_list(every), []
    else:
        _refuse(_faults_with_list(every, members))
        steps, joiners = _with_list(every, members)
    if not every[0].wanted["manage_service"]:
        steps = {host.label: _only_files(host, steps[host.label]) for host in every}
    in_use = [host for host in every if host.has_data and host.found["ca"]]
    return {
        "hosts": steps,
        "joiners": [host.label for host in joiners],
        # So that members which lose their data never found a cluster of their own.
        "settled": _bootstrap(every, "existing"),
        "endpoints": [host.found["endpoint"] for host in every if host.found["cluster"]],
        "sans": {host.wanted["name"]: host.wanted["sans"] for host in every},
        "trusted": {host.label: host.found["ca"] for host in in_use},
    }


def _refuse(faults: Iterable[str]) -> None:
    if reasons := list(faults):
        raise Refused(" ".join([*reasons, "Nothing was changed."]))


def _bootstrap(hosts: Iterable[Host], state: str) -> Json:
    entries = sorted(f"{host.wanted['name']}={host.url}" for host in hosts)
    return {"cluster": ",".join(entries), "state": state}


def _labels(hosts: Iterable[Host]) -> str:
    return ", ".join(host.label for host in hosts)


def _inventory_faults(hosts: list[Host]) -> Iterator[str]:
    for key in ("tls", "manage_service", "controller_dir"):
        if odd := [host for host in hosts if host.wanted[key] != hosts[0].wanted[key]]:
            yield f"petcd_{key} differs between {hosts[0].label} and {_labels(odd)}."
    if odd := [it for it in hosts if it.wanted["is_standby"] != hosts[0].wanted["is_standby"]]:
        yield f"petcd_standby_of is set on only one of {hosts[0].label} and {_labels(odd)}."
    for key, what in (("name", "petcd_name"), ("peer_url", "peer URL")):
        for value, count in Counter(host.wanted[key] for host in hosts).items():
            if count > 1:
                twins = _labels(host for host in hosts if host.wanted[key] == value)
                yield f"{twins} have the same {what}, {value}."


def _host_faults(host: Host) -> Iterator[str]:
    former, found = host.former, host.found
    if found["left_data"]:
        yield (
            f"{host.label} has its data in {former['ETCD_DATA_DIR']}. Set petcd_data_dir back, "
            "or stop the member and move the directory."
        )
    if not former and found["port_taken"]:
        yield (
            f"{host.label} already has a server at {host.url}, which was not set up in this "
            "petcd_config_dir. If that or petcd_service has changed, set it back."
        )
    for directory in found["foreign_dirs"]:
        yield (
            f"{host.label} has other files in {directory}, which the role would close to all but "
            f"{host.wanted['user']}. Give petcd a directory of its own, or make that its owner."
        )
    if not host.has_data:
        return
    if found["data_owner"] != host.wanted["user"]:
        yield (
            f"The data on {host.label} belongs to {found['data_owner']}. Set petcd_user back, "
            "or stop the member and change the owner of its files."
        )
    if former and former["ETCD_NAME"] != host.wanted["name"]:
        yield f"{host.label} has the data of {former['ETCD_NAME']}. Set its petcd_name to that."
    if former and former[_PEER_URL].startswith("https:") != host.wanted["tls"]:
        yield f"petcd_tls cannot change, as it would on {host.label}: the members would lose touch."


def _standby_faults(hosts: list[Host]) -> Iterator[str]:
    """A ready member gives its state if petcd_standby_of has been set or unset. A fenced one is
    not ready, so it is restarted as a standby.
    """
    states = {host.found["standby_state"] for host in hosts} - {None}
    if hosts[0].wanted["is_standby"] and "NONE" in states:
        yield (
            "petcd_standby_of is for a new cluster, or for one that its standby has fenced, and "
            "this one has data of its own. Unset it, and give the standby other hosts."
        )
    if not hosts[0].wanted["is_standby"] and states - {"NONE", "PROMOTED"}:
        yield (
            "petcd_standby_of cannot be unset while the cluster is a standby. First run "
            "`petcd ctl standby promote`."
        )


def _member_list(hosts: list[Host]) -> dict[str, Json] | None:
    """By peer URL."""
    views: dict[tuple[int, ...], list[Host]] = {}
    for host in hosts:
        if cluster := host.found["cluster"]:
            ids = sorted(member["ID"] for member in cluster["members"])
            views.setdefault((cluster["id"], *ids), []).append(host)
    if len(views) > 1:
        sides = " and ".join(f"[{_labels(side)}]" for side in views.values())
        _refuse([f"{sides} are different clusters. Give each a group of its own."])
    for side in views.values():
        return {",".join(it["peerURLs"]): it for it in side[0].found["cluster"]["members"]}
    return None


def _faults_with_list(hosts: list[Host], members: dict[str, Json]) -> Iterator[str]:
    moved = set()
    for host in hosts:
        member, old_url = members.get(host.url), host.former.get(_PEER_URL, "")
        if host.has_data and not member and old_url in members:
            moved.add(old_url)
            yield (
                f"The peer URL of {host.label} would change from {old_url} to {host.url}. Set it "
                f"back, or first run `petcd ctl member update {members[old_url]['ID']:x} "
                f"--peer-urls {host.url}`."
            )
        elif host.has_data and not member:
            yield (
                f"{host.label} has data, but is no member of this cluster. To add it, stop it and "
                "empty its petcd_data_dir."
            )
        elif member and member.get("clientURLs") and not host.has_data:
            yield (
                f"{host.label} has lost its data. To replace it, run "
                f"`petcd ctl member remove {member['ID']:x}`, and then this again."
            )
        elif not member and not host.wanted["manage_service"]:
            yield (
                f"{host.label} is no member yet, and petcd_manage_service is off. First run "
                f"`petcd ctl member add {host.wanted['name']} --peer-urls {host.url}`."
            )
    for url in sorted(members.keys() - moved - {host.url for host in hosts}):
        yield (
            f"The member {members[url].get('name') or 'that never started'} at {url} is not in the "
            f"inventory. Put it back, or run `petcd ctl member remove {members[url]['ID']:x}`."
        )


def _with_list(hosts: list[Host], members: dict[str, Json]) -> tuple[Json, list[Host]]:
    listed = [host for host in hosts if host.url in members]
    begun = [it for it in listed if not it.has_data or members[it.url].get("isLearner")]
    steps = {
        host.label: _step(host, _bootstrap(listed, "existing"), joins=host in begun)
        for host in listed
    }
    new = [host for host in hosts if host.url not in members]
    for count, host in enumerate(new, 1):
        steps[host.label] = _step(host, _bootstrap(listed + new[:count], "existing"), joins=True)
    return steps, begun + new


def _was_founded(hosts: list[Host]) -> bool:
    note = Path(hosts[0].wanted["controller_dir"], FOUNDED)
    return note.exists() or any(host.former.get(_STATE) == "existing" for host in hosts)


def _faults_without_list(hosts: list[Host]) -> Iterator[str]:
    holders = [host for host in hosts if host.has_data]
    empty = [host for host in hosts if not host.has_data]
    if not holders and _was_founded(hosts):
        yield (
            f"This cluster has run before, but none of {_labels(hosts)} has its data. If these "
            "hosts are another cluster, give it its own petcd_controller_dir. To found this one "
            f"anew, delete {hosts[0].wanted['controller_dir']}/{FOUNDED} and each host's petcd.env."
        )
        return
    listing = _bootstrap(hosts, "")["cluster"]
    faults = []
    for host in holders:
        if not host.former:
            faults.append(f"{host.label} has data, but no petcd.env in its petcd_config_dir.")
        elif known := set(host.former[_CLUSTER].split(",")) ^ set(listing.split(",")):
            faults.append(f"{host.label} and the inventory differ on {', '.join(sorted(known))}.")
    if empty and _was_founded(hosts):
        faults.append(f"There is no data on {_labels(empty)}.")
    if faults:
        yield from faults
        yield (
            "The membership can change only while the cluster has quorum, and no member gave its "
            "member list. Start the members that have data, or undo the change."
        )
        if hosts[0].wanted["manage_service"] and not _was_founded(hosts):
            yield "If this cluster has never served, stop its members and empty petcd_data_dir."
        yield from (f"{it.label}: {it.found['silence']}" for it in holders if it.found["silence"])


def _without_list(hosts: list[Host]) -> Json:
    bootstrap = _bootstrap(hosts, "existing" if _was_founded(hosts) else "new")
    return {host.label: _step(host, bootstrap, joins=False) for host in hosts}


def _step(host: Host, bootstrap: Json, *, joins: bool) -> Json:
    # One whose URL the cluster has already changed is as good as down.
    is_up = host.found["ready"] and host.former.get(_PEER_URL) == host.url
    first = "join" if joins else "nothing" if is_up else "start"
    return {"first": first, "bootstrap": bootstrap}


def _only_files(host: Host, step: Json) -> Json:
    """A file must not change merely because its owner has started the member since."""
    bootstrap = step["bootstrap"]
    if host.former.get(_CLUSTER) == bootstrap["cluster"] and host.has_data:
        bootstrap = bootstrap | {"state": host.former[_STATE]}
    return {"first": "start", "bootstrap": bootstrap}
