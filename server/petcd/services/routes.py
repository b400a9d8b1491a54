"""Creates the services, and says which handler serves which RPC. Any other is Unimplemented."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from petcd.api.methods import METHODS
from petcd.net.call import Routes, StreamHandler, UnaryHandler
from petcd.node.node import Node
from petcd.node.scheduler import JobQueue
from petcd.revisions.link import Dialer
from petcd.services.guards.access import Access
from petcd.services.guards.admission import Admission
from petcd.services.guards.interceptor import Interceptor, TenantHandler
from petcd.services.guards.prefix_limits import PrefixLimits
from petcd.services.guards.relay import Relay
from petcd.services.guards.write_shares import WriteShares
from petcd.services.http import health
from petcd.services.rpc import concurrency
from petcd.services.rpc.auth import AuthService
from petcd.services.rpc.cluster import ClusterService
from petcd.services.rpc.kv import KVService
from petcd.services.rpc.lease import KeepAliveStream, LeaseService
from petcd.services.rpc.long_reads import LongReads
from petcd.services.rpc.maintenance import MaintenanceService
from petcd.services.rpc.quotas import QuotaService
from petcd.services.rpc.range_stream import ChunkQueues, RangeStream
from petcd.services.rpc.recipes import Recipes
from petcd.services.rpc.shared_watches import Proofs
from petcd.services.rpc.snapshot import HashService, SnapshotStream
from petcd.services.rpc.standby import StandbyService
from petcd.services.rpc.tenant_kv import TenantKVService
from petcd.services.rpc.watch import ProgressNotifier, WatchStream
from petcd.standby import status
from petcd.standby.context import Context
from petcd.standby.inspector import Inspector
from petcd.standby.member import StandbyMember


def standby_member(
    node: Node, dialer: Dialer, scratch_dir: Path | None, inspector: Inspector | None = None
) -> StandbyMember:
    parts = node.replica, node.proposals, node.read_index, node.peer_rpc, node.runtime
    jobs = JobQueue(node.scheduler)
    context = Context(node.config, *parts, jobs, node.disk, dialer, scratch_dir, inspector)
    return StandbyMember(context)


def client_routes(node: Node, standby: StandbyMember) -> Routes:
    config, replica, runtime, stats = node.config, node.replica, node.runtime, node.stats
    proposals, read_index, peer_rpc = node.proposals, node.read_index, node.peer_rpc
    feed, compactor = node.feed, node.compactor
    access = Access(config, replica, runtime, node.tokens)
    interceptor = Interceptor(config, replica, read_index, runtime, access)
    relay, standby_problem = Relay(standby, access), partial(status.problem, standby.context)
    limits = PrefixLimits(replica, proposals, runtime, node.prefix_history)
    shares = WriteShares(replica, proposals, runtime, access, limits, node.timeout_s)
    admission = Admission(
        config,
        replica,
        proposals,
        runtime,
        node.disk,
        compactor.for_quota,
        access,
        relay,
        limits,
        shares,
    )
    long_reads = LongReads(replica, node.scheduler, runtime, access)
    kv = KVService(
        config, replica, read_index, long_reads, compactor, stats, access, admission, relay
    )
    leases = LeaseService(config, replica, peer_rpc, long_reads, runtime, access, admission, relay)
    auth = AuthService(config, replica, proposals, read_index, runtime, access, admission, relay)
    cluster = ClusterService(
        config, replica, proposals, read_index, peer_rpc, node.network, runtime
    )
    maintenance = MaintenanceService(
        config,
        replica,
        compactor,
        runtime,
        stats,
        access,
        admission,
        node.timeout_s,
        node.wake,
        standby_problem,
    )
    standbys = StandbyService(standby)
    quotas = QuotaService(replica, read_index, long_reads, access, admission, limits, relay)
    scans = JobQueue(node.scheduler)
    hashes = HashService(replica, scans)
    unary: dict[str, UnaryHandler] = {
        "KV.Range": kv.range,
        "KV.Put": kv.put,
        "KV.DeleteRange": kv.delete_range,
        "KV.Txn": kv.txn,
        "KV.Compact": kv.compact,
        "Lease.LeaseGrant": leases.grant,
        "Lease.LeaseRevoke": leases.revoke,
        "Lease.LeaseTimeToLive": leases.time_to_live,
        "Lease.LeaseLeases": leases.list,
        "Cluster.MemberAdd": relay.once_users_are_known(cluster.add),
        "Cluster.MemberRemove": relay.once_users_are_known(cluster.remove),
        "Cluster.MemberUpdate": relay.once_users_are_known(cluster.update),
        "Cluster.MemberList": cluster.list_members,
        "Cluster.MemberPromote": relay.once_users_are_known(cluster.promote),
        "Maintenance.Status": maintenance.status,
        "Maintenance.Alarm": maintenance.alarm,
        "Maintenance.MoveLeader": maintenance.move_leader,
        "Maintenance.Downgrade": maintenance.downgrade,
        "Maintenance.Defragment": maintenance.defragment,
        "Maintenance.Hash": hashes.hash,
        "Maintenance.HashKV": hashes.hash_kv,
        "Standby.Status": standbys.status,
        "Standby.Promote": standbys.promote,
        "Standby.HandBack": standbys.hand_back,
        "Standby.Abort": standbys.abort,
        "Quotas.Set": quotas.set,
        "Quotas.Remove": quotas.remove,
        "Quotas.List": quotas.list,
        "Quotas.Usage": quotas.usage,
        **auth.handlers(),
    }
    tenant_kv = TenantKVService(config, replica, read_index, kv)
    for_tenants: dict[str, TenantHandler] = {
        "KV.Range": tenant_kv.range,
        "KV.Put": tenant_kv.put,
        "KV.Txn": tenant_kv.txn,
        "Lease.LeaseGrant": leases.grant_to_tenant,
        "Lease.LeaseRevoke": leases.revoke_for_tenant,
        "Lease.LeaseTimeToLive": leases.time_to_live_for_tenant,
    }
    unary = {
        name: interceptor.unary(name, handler, for_tenants.get(name))
        for name, handler in unary.items()
    }
    recipes = Recipes(replica, feed, runtime, access, unary)
    for name, recipe in concurrency.RECIPES.items():
        unary[name] = interceptor.unary(name, partial(recipes.run, name, recipe))
    unary["Health.Check"] = partial(health.check, serves_v2=config.enable_v2)

    notifier = ProgressNotifier(runtime, config.watch_progress_notify_interval_s)
    standby.on_switch.append(notifier.notify_all)
    watch = partial(
        WatchStream, config, replica, feed, stats, access, notifier, Proofs(), Counter()
    )
    chunks = ChunkQueues(node.scheduler)
    streams: dict[str, StreamHandler] = {
        "KV.RangeStream": partial(RangeStream, replica, read_index, chunks, stats, access, relay),
        "Watch.Watch": watch,
        "Lease.LeaseKeepAlive": partial(KeepAliveStream, replica, peer_rpc, access),
        "Election.Observe": partial(concurrency.ObserveStream, replica, feed, access, recipes),
        "Maintenance.Snapshot": partial(SnapshotStream, replica, runtime, scans),
    }
    streams = {name: interceptor.stream(name, handler) for name, handler in streams.items()}
    streams["Health.Watch"] = health.StatusStream
    routes = Routes(
        unary={METHODS[name].path.encode(): handler for name, handler in unary.items()},
        streams={METHODS[name].path.encode(): handler for name, handler in streams.items()},
        http=health.Health(replica, read_index, stats, standby_problem).routes(
            is_standby=bool(config.standby_of) or replica.machine.standby.in_use
        ),
    )
    if not config.enable_v2:
        return routes
    from petcd.services.v2.routes import V2Routes
    from petcd.services.v2.session import Backend

    backend = Backend(
        replica, runtime, peer_rpc, access, long_reads, unary, streams, standby.context.source
    )
    v2 = V2Routes(backend, feed, JobQueue(node.scheduler), config.name, node.timeout_s)
    return replace(routes, fallback=v2.find)
