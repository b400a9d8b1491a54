"""/v2/members and /v2/machines, on the Cluster service."""

import json
import re
from http import HTTPStatus

from petcd.api import errors
from petcd.api.pb import rpc_pb2
from petcd.services.v2 import form
from petcd.services.v2.errors import HttpError
from petcd.services.v2.exchange import Exchange
from petcd.services.v2.nodes import Document
from petcd.services.v2.session import Session

PATH = "/v2/members"

_ID = re.compile(r"[0-9a-fA-F]{1,16}")
_MAX_BODY_BYTES = 64 << 10


async def listed(session: Session) -> list[rpc_pb2.Member]:
    request = rpc_pb2.MemberListRequest()
    response = await session.signed_in(lambda: session.call("Cluster.MemberList", request))
    return sorted(response.members, key=lambda member: member.ID)


async def serve_machines(exchange: Exchange) -> None:
    # A learner takes no requests, and these clients would send it some.
    voters = (it for it in await listed(exchange.session) if not it.isLearner)
    urls = sorted({url for member in voters for url in member.clientURLs})
    exchange.respond(HTTPStatus.OK, ", ".join(urls).encode(), "text/plain; charset=utf-8")


async def serve(exchange: Exchange) -> None:
    request = exchange.request
    name = request.path.removeprefix(PATH).removeprefix("/")
    if request.method == "GET":
        exchange.respond_json(await _read(exchange.session, name))
        return
    try:
        await exchange.session.signed_in(lambda: _change(exchange, name))
    except errors.MemberNotFound:
        raise HttpError(HTTPStatus.NOT_FOUND, f"No such member: {name}") from None
    except errors.PeerURLExist:
        raise HttpError(HTTPStatus.CONFLICT, "membership: peerURL exists") from None
    except errors.MemberBadURLs as error:
        raise HttpError(HTTPStatus.BAD_REQUEST, error.message) from None


async def _read(session: Session, name: str) -> Document:
    members = await listed(session)
    if not name:
        return {"members": [_document(member) for member in members]}
    if name != "leader":
        raise HttpError(HTTPStatus.NOT_FOUND, "Not found")
    for member in members:
        if session.backend.replica.raft.leader == member.ID:
            return _document(member)
    raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "During election")


async def _change(exchange: Exchange, name: str) -> None:
    session, method = exchange.session, exchange.request.method
    if method == "POST":
        add = rpc_pb2.MemberAddRequest(peerURLs=_peer_urls(exchange))
        added = await session.call("Cluster.MemberAdd", add)
        exchange.respond_json(_document(added.member), HTTPStatus.CREATED)
        return
    if not name:
        raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, "Method Not Allowed")
    if not _ID.fullmatch(name):
        raise errors.MemberNotFound
    if method == "PUT":
        update = rpc_pb2.MemberUpdateRequest(ID=int(name, 16), peerURLs=_peer_urls(exchange))
        await session.call("Cluster.MemberUpdate", update)
    else:
        await session.call("Cluster.MemberRemove", rpc_pb2.MemberRemoveRequest(ID=int(name, 16)))
    exchange.respond(HTTPStatus.NO_CONTENT)


def _peer_urls(exchange: Exchange) -> list[str]:
    request = exchange.request
    if (given := form.content_type(request)) != "application/json":
        message = f"Bad Content-Type {given}, accept application/json"
        raise HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
    try:
        document = json.loads(request.body[:_MAX_BODY_BYTES])
    except (ValueError, RecursionError):
        document = None
    match document:
        case {"peerURLs": [*urls]} if all(isinstance(it, str) and it.isprintable() for it in urls):
            return urls
    raise HttpError(HTTPStatus.BAD_REQUEST, 'expected JSON such as {"peerURLs": ["URL"]}')


def _document(member: rpc_pb2.Member) -> Document:
    urls = {"peerURLs": list(member.peerURLs), "clientURLs": list(member.clientURLs)}
    return {"id": f"{member.ID:x}", "name": member.name, **urls}
