"""The p99 of a quiet tenant's puts and reads, while another floods with puts and full lists."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles
from time import perf_counter

from benchmarks.harness import dataset, h2load
from benchmarks.harness.generator import Call, Connection, LoadGenerator
from benchmarks.harness.meter import settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Invalid, Sample, expect
from petcd.api import tenants
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from tests.harness.client import Client
from tests.harness.cluster import Cluster
from tests.harness.messages import prefix

_KEYS = 20_000
_VALUE_BYTES = 1024
_PUTS_IN_FLIGHT = 1024
_LISTS_IN_FLIGHT = 8
_QUIET_KEY = b"/quiet/key"
# The quiet tenant keeps this pace however late the answers are, so a stall counts for its length.
_QUIET_INTERVAL_S = 0.005
_ROUND_LENGTHS = 2.5
_MARGIN_S = 0.5
_PASSWORD = "a password"


def rounds(name: str, members: int, rig: Rig) -> Rounds:
    while True:
        with rig.cluster(members, large=True) as cluster, LoadGenerator() as generator:
            sample = _round(name, rig, cluster.start(), generator)
        yield {name: sample}


def _round(name: str, rig: Rig, cluster: Cluster, generator: LoadGenerator) -> Sample:
    """The flood goes to the leader, and the quiet tenant to a follower if there is one."""
    leader, total = cluster.leader(), rig.scaled(_KEYS)
    other = next((it for it in cluster if it is not leader), leader)
    dataset.load(leader, range(total), _VALUE_BYTES)
    root, noisy, quiet = _enable_auth(leader.client)
    for member in cluster:
        member.client = member.connect(metadata=[("token", root)])
    settle(cluster)
    connection, before = generator.connect(other, quiet), leader.client.revision()
    duration_s = _ROUND_LENGTHS * rig.seconds

    def flood(method: str, message: bytes, in_flight: int) -> h2load.Summary:
        url = leader.client_url + METHODS[method].path
        return h2load.flood(url, message, noisy, in_flight, duration_s + 2 * _MARGIN_S)

    listing = pb.RangeRequest(**dataset.EVERY_KEY).SerializeToString()
    with ThreadPoolExecutor(2) as pool, rig.meter(cluster, name) as meter:
        putting = pool.submit(flood, "KV.Put", dataset.put(0, _VALUE_BYTES)[1], _PUTS_IN_FLIGHT)
        reading = pool.submit(flood, "KV.Range", listing, _LISTS_IN_FLIGHT)
        calls = generator.loop.run_until_complete(_ask_steadily(connection, duration_s))
        generator.wait_for_each(calls, lambda call: call.ended_s)
        puts, lists = putting.result(), reading.result()
    for call in calls:
        call.answer()
    # h2load takes a refusal for a success, so the flood is counted by what it did.
    written = leader.client.revision() - before - len(calls[::2])
    listed = lists.body_bytes / (total * _VALUE_BYTES)
    if not (0 < puts.succeeded <= written and listed > 0 and lists.succeeded <= listed):
        raise Invalid(f"the flood wrote {written} times and listed {listed:.1f}: {puts}, {lists}")
    expect("the quiet key's version", leader.client.kv(_QUIET_KEY).version, len(calls[::2]))
    p99_ms = quantiles((call.latency_s for call in calls), n=100, method="inclusive")[-1] * 1e3
    note = (
        f"the flood got {puts.succeeded / puts.elapsed_s:.0f} puts "
        f"and {listed / lists.elapsed_s:.1f} lists a second"
    )
    return meter.sample(p99_ms, note=note)


def _enable_auth(client: Client) -> list[str]:
    """Returns the tokens of root, the noisy tenant and the quiet one."""
    prefixes = {"noisy": dataset.PREFIX, "quiet": b"/quiet/"}
    users = ["root", *prefixes]
    client.call("Auth.RoleAdd", name=tenants.ROLE)
    for user in users:
        client.call("Auth.UserAdd", name=user, password=_PASSWORD)
        client.call("Auth.RoleAdd", name=user)
        client.call("Auth.UserGrantRole", user=user, role=user)
    for user, start in prefixes.items():
        permission = Permission(permType=Permission.READWRITE, **prefix(start))
        client.call("Auth.RoleGrantPermission", name=user, perm=permission)
        client.call("Auth.UserGrantRole", user=user, role=tenants.ROLE)
    client.call("Auth.AuthEnable")
    return [client.call("Auth.Authenticate", name=it, password=_PASSWORD).token for it in users]


async def _ask_steadily(connection: Connection, duration_s: float) -> list[Call]:
    """Puts and linearizable reads in turn, beginning with a put."""
    put = pb.PutRequest(key=_QUIET_KEY, value=dataset.value(0, _VALUE_BYTES)).SerializeToString()
    requests = ("KV.Put", put), ("KV.Range", pb.RangeRequest(key=_QUIET_KEY).SerializeToString())
    began_s, calls = perf_counter() + _MARGIN_S, []
    for number in range(round(duration_s / _QUIET_INTERVAL_S)):
        await asyncio.sleep(began_s + number * _QUIET_INTERVAL_S - perf_counter())
        calls.append(connection.call(*requests[number % 2]))
    return calls
