"""Which handler serves which RPC. The listener answers any other with Unimplemented."""

from petcd.api.methods import METHODS
from petcd.net.call import Routes, StreamHandler, UnaryHandler
from petcd.node.node import Node
from petcd.services import archive, health
from petcd.services.admission import Admission
from petcd.services.cluster import Cluster
from petcd.services.gate import Gate
from petcd.services.kv import KV
from petcd.services.leases import KeepAliveStream, Leases
from petcd.services.maintenance import Maintenance
from petcd.services.watch import ProgressNotifier, WatchStream


def client_routes(node: Node) -> Routes:
    gate, admission, notifier = Gate(node), Admission(node), ProgressNotifier(node)
    kv, leases = KV(node, admission), Leases(node, admission)
    cluster, maintenance = Cluster(node), Maintenance(node, admission)
    unary: dict[str, UnaryHandler] = {
        "KV.Range": gate.unary(kv.range, on_learner=True),
        "KV.Put": gate.unary(kv.put),
        "KV.DeleteRange": gate.unary(kv.delete_range),
        "KV.Txn": gate.unary(kv.txn),
        "KV.Compact": gate.unary(kv.compact),
        "Lease.LeaseGrant": gate.unary(leases.grant),
        "Lease.LeaseRevoke": gate.unary(leases.revoke),
        "Lease.LeaseTimeToLive": gate.unary(leases.time_to_live),
        "Lease.LeaseLeases": gate.unary(leases.list),
        "Cluster.MemberAdd": gate.unary(cluster.add),
        "Cluster.MemberRemove": gate.unary(cluster.remove),
        "Cluster.MemberUpdate": gate.unary(cluster.update),
        "Cluster.MemberList": gate.unary(cluster.list),
        "Cluster.MemberPromote": gate.unary(cluster.promote),
        "Maintenance.Status": gate.unary(maintenance.status, on_learner=True),
        "Maintenance.Alarm": gate.unary(maintenance.alarm),
        "Maintenance.MoveLeader": gate.unary(maintenance.move_leader),
        "Health.Check": health.check,
    }
    streams: dict[str, StreamHandler] = {
        "Watch.Watch": gate.stream(lambda call: WatchStream(node, call, notifier)),
        "Lease.LeaseKeepAlive": gate.stream(lambda call: KeepAliveStream(node, call)),
        "Health.Watch": health.StatusStream,
    }
    archive_unary, archive_streams = archive.handlers(node)
    unary |= {name: gate.unary(handler) for name, handler in archive_unary.items()}
    streams |= {name: gate.stream(it, on_learner=True) for name, it in archive_streams.items()}
    return Routes(
        unary={METHODS[name].path.encode(): handler for name, handler in unary.items()},
        streams={METHODS[name].path.encode(): handler for name, handler in streams.items()},
        http=health.Health(node).routes(),
    )
