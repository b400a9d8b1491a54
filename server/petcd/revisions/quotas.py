"""Lists the quotas of another cluster."""

from petcd.api import errors
from petcd.api.pb.quota_pb2 import Quota, QuotaListRequest
from petcd.revisions.session import Session


async def listed(session: Session) -> list[Quota] | None:
    """Returns None if it knows no quotas, as Go etcd does not."""
    try:
        response = await session.call("Quotas.List", QuotaListRequest())
    except errors.EtcdError as error:
        if error.code is not errors.Code.UNIMPLEMENTED:
            raise
        return None
    return [it.quota for it in response.quotas]
