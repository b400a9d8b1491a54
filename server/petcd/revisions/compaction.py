"""Finds out where a source has compacted, which no call tells outright."""

from contextlib import closing, suppress

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.revisions.session import TIMEOUT_S, Session, parse
from petcd.revisions.watch import watch_all


async def latest(session: Session, known: int) -> int:
    """The source's compacted revision, or `known` if it is no later than that."""
    probe = pb.RangeRequest(key=b"\0", revision=max(known, 1), count_only=True, serializable=True)
    with suppress(errors.Compacted):
        await session.call("KV.Range", probe)
        return known
    with closing(watch_all(session, 1)) as responses:
        while messages := await responses.read(TIMEOUT_S):
            for response in (parse("Watch.Watch", it) for it in messages):
                if response.canceled or response.events:
                    return max(known, int(response.compact_revision))
    return known
