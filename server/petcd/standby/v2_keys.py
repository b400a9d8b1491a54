"""Go etcd's v2 keys are not in the stream of revisions, so a standby says that they stay behind."""

from contextlib import suppress

from petcd.api import errors
from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.standby_pb2 import Check
from petcd.formats.v2_nodes import COPIED_KEY
from petcd.revisions.session import Session
from petcd.standby.checks import warning
from petcd.standby.context import Context
from petcd.system.coroutines import Future

_POLL_S = 60.0


async def keep_looking(context: Context) -> None:
    """The leader's duty. A source whose HTTP side cannot be reached is followed all the same."""
    while True:
        copied = _copied(context)
        session, _ = await context.source.head()
        with suppress(errors.EtcdError):
            context.report.v2_notice = await _notice(context, session)
        await context.until(lambda: _copied(context) != copied, _POLL_S)  # noqa: B023


async def check(context: Context, session: Session) -> list[Check]:
    """There is none if nothing would stay behind. It never stops a promotion."""
    try:
        notice = await _notice(context, session)
    except errors.EtcdError:
        notice = context.report.v2_notice
    return [warning("v2", f"{notice}. The fence does not stop v2 writes")] if notice else []


async def _notice(context: Context, session: Session) -> str:
    if not context.inspector:
        return ""
    notice, record = Future[str](), _copied(context)
    copied = record and KeyValue.FromString(unframed(context.store.field(record))).value
    context.inspector.v2_notice(session.endpoint, copied, notice)
    return await notice


def _copied(context: Context) -> bytes | None:
    return context.store.record(COPIED_KEY, context.store.revision)
