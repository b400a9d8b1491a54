"""The accounts of a member's quotas, checked against a recount of its stored versions."""

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.state.mvcc import layout
from petcd.storage.protocols import VERSIONS
from tests.simulation.checks import Check

# An update is never refused for the few bytes that a longer revision or lease ID takes.
_SLACK_BYTES_PER_KEY = 16


def recount(store, prefix):
    """The keys, their size, and the size of all versions. It reads neither the index nor KEYS."""
    live, stored_bytes = {}, 0
    for rows in store.buffer.pages(VERSIONS, b"", b"\xff", 1000):
        for _, row in rows:
            encoded = unframed(row, layout.LINK_BYTES)
            if (kv := KeyValue.FromString(encoded)).key.startswith(prefix):
                stored_bytes += (size_bytes := layout.size_of(kv.key, encoded))
                live[kv.key] = size_bytes if kv.version else 0
    return sum(map(bool, live.values())), sum(live.values()), stored_bytes


def check(machine, before=None):
    """Returns what every member must agree on, which is also `before` for the next check."""
    # A standby may replay what an earlier quota has let through.
    now, enforces = {}, not machine.standby.relays
    for account in machine.store.accounts.all:
        keys, live_bytes, stored_bytes = recount(machine.store, account.prefix)
        kept = account.keys, account.live_bytes, account.counting or account.stored_bytes
        found = keys, live_bytes, account.counting or stored_bytes
        Check.ACCOUNTS.require(kept == found, "%r has %s, not %s", account.prefix, found, kept)
        policy = enforces, machine.auth.revision, account.prefix, account.limit_bytes
        now[policy] = keys
        if enforces and account.limit_bytes and keys > (before or {}).get(policy, keys):
            fits = live_bytes <= account.limit_bytes + _SLACK_BYTES_PER_KEY * keys
            Check.QUOTAS.require(fits, "%r has grown to %d bytes", account.prefix, live_bytes)
    return now
