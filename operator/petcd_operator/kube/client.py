"""The Kubernetes API as plain JSON. `Kube` is a reconciler's only way to it."""

import json
from http import HTTPStatus
from typing import Protocol
from urllib.parse import quote

from petcd_operator import names
from petcd_operator.crd.model import Json
from petcd_operator.kube import yaml_json
from petcd_operator.kube.api_server import Answer, Request, collection_path
from petcd_operator.kube.cache import Cache, Subject

_MERGE = "application/merge-patch+json"


class KubeError(Exception):
    """`status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """Whether the API server read the object and rejected it."""
        # Server-side apply reports an unknown field, or one of the wrong type, as its own error.
        return self.status in (400, 403, 422) or "failed to create typed patch" in str(self)

    @property
    def lost_race(self) -> bool:
        """Whether the object changed or went away since it was read."""
        return self.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


class KubeReader(Protocol):
    """The part of `Kube` that cannot write, which is all that observing gets."""

    async def get(self, kind: str, name: str) -> Json | None: ...

    async def select(self, kind: str, selector: str) -> list[Json]: ...


class Kube:
    """Calls the API in one namespace. In a cached pass, a write raises NeedsFreshReads."""

    def __init__(self, cache: Cache, namespace: str) -> None:
        self.cache = cache
        self.namespace = namespace

    async def get(self, kind: str, name: str) -> Json | None:
        request = Request("GET", self._path(kind, name))
        answer = await self.cache.read(request, Subject(kind, name))
        return None if answer.status == HTTPStatus.NOT_FOUND else decode(request, answer)

    async def select(self, kind: str, selector: str) -> list[Json]:
        request = Request("GET", self._path(kind), (("labelSelector", selector),))
        found = decode(request, await self.cache.read(request, Subject.selected(kind, selector)))
        return [{"kind": kind, **item} for item in found["items"]]

    async def list_watched(self, kind: str) -> list[Json]:
        """The objects of all watched namespaces as they are now, even in a cached pass."""
        answers = await self.cache.read_everywhere(kind)
        return [{"kind": kind, **item} for each in answers for item in decode(*each)["items"]]

    async def create(self, kind: str, body: Json, *, dry_run: bool = False) -> Json:
        return await self._send("POST", self._path(kind), body, dry_run=dry_run)

    async def apply(self, body: Json, *, force: bool, dry_run: bool = False) -> Json:
        """Server-side apply: sets our fields, drops those we no longer set, leaves the rest."""
        path = self._path(body["kind"], body["metadata"]["name"])
        form = "application/apply-patch+yaml"
        return await self._send("PATCH", path, body, form, dry_run=dry_run, force=json.dumps(force))

    async def patch(self, kind: str, name: str, patch: Json | list[Json], *sub: str) -> Json:
        """A merge patch, or a JSON Patch if it is a list."""
        form = "application/json-patch+json" if isinstance(patch, list) else _MERGE
        return await self._send("PATCH", self._path(kind, name, *sub), patch, form)

    async def strategic_merge(self, kind: str, name: str, patch: Json) -> None:
        """A strategic merge patch, which leaves the other items of a list alone."""
        form = "application/strategic-merge-patch+json"
        await self._send("PATCH", self._path(kind, name), patch, form)

    async def dry_run_patch(
        self, kind: str, name: str, patch: Json, *sub: str, manager: str = names.OPERATOR
    ) -> None:
        path = self._path(kind, name, *sub)
        await self._send("PATCH", path, patch, _MERGE, dry_run=True, fieldManager=manager)

    async def delete(
        self, kind: str, name: str, uid: str, *, grace_s: int | None = None, orphan: bool = False
    ) -> None:
        policy = "Orphan" if orphan else "Background"
        options: Json = {"preconditions": {"uid": uid}, "propagationPolicy": policy}
        if grace_s is not None:
            options["gracePeriodSeconds"] = grace_s
        await self._send("DELETE", self._path(kind, name), options)

    async def evict(self, name: str, uid: str) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        await self._send("POST", self._path("Pod", name, "eviction"), eviction)

    async def _send(
        self,
        method: str,
        path: str,
        body: object,
        content_type: str = "application/json",
        *,
        dry_run: bool = False,
        **query: str,
    ) -> Json:
        if method != "DELETE":
            query.setdefault("fieldManager", names.OPERATOR)
        if dry_run:
            query["dryRun"] = "All"
        text = yaml_json.dumps(body).encode()
        request = Request(method, path, tuple(query.items()), text, content_type)
        send = self.cache.read if dry_run else self.cache.write
        return decode(request, await send(request))

    def _path(self, kind: str, *rest: str) -> str:
        # A name may come from a user's spec, and must stay one segment of the path.
        segments = (quote(each, safe="") for each in rest)
        return "/".join((collection_path(kind, self.namespace), *segments))


def decode(request: Request, answer: Answer) -> Json:
    """Raises KubeError."""
    what, status = f"{request.method} {request.path}", answer.status
    if not status:
        raise KubeError(0, f"{what}: {answer.data.decode()}")
    try:
        body: Json = json.loads(answer.data)
    except ValueError:
        raise KubeError(status, f"{what}: HTTP {status}: {answer.data[:200]!r}") from None
    if status >= HTTPStatus.BAD_REQUEST:
        raise KubeError(status, body.get("message", f"{what}: HTTP {status}"))
    return body
