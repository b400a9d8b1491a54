"""Keeps the blueprint in a ConfigMap, and only its digest in the status, which people read.

The digest names the ConfigMap and is checked against its content. So whoever may edit ConfigMaps
cannot choose a member's pod, and a status never leads to another generation's blueprint.
"""

import hashlib
import logging
from collections.abc import Mapping
from http import HTTPStatus

from petcd_operator.blueprint import Blueprint, render
from petcd_operator.crd.model import Json
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.metadata import Key
from petcd_operator.names import Names

# In 0.1.0, status.blueprint is the encoded blueprint itself. This operator never writes it bare,
# since the CRD takes that as the sign of the older operator.
_REFERENCE = "2:"
_INLINE = "inline:"
_KEY = "blueprint"

log = logging.getLogger(__name__)


async def load(
    kube: Kube,
    cluster: str,
    stored: str | None,
    found: Mapping[Key, Json] | None = None,
    remembered: Blueprint | None = None,
) -> Blueprint | None:
    """The blueprint that status.blueprint names, or None if that is gone. Raises ValueError.

    `remembered` is the blueprint of the last pass, from which a deleted ConfigMap is made again.
    """
    if remembered and _reference(remembered.encode()) == stored:
        return remembered
    if stored and stored.startswith(_REFERENCE):
        key = key_of(cluster, stored)
        text = _text((found and found.get(key)) or await kube.get(*key))
        stored = text if _reference(text) == stored else None
    return Blueprint.decode(stored.removeprefix(_INLINE)) if stored else None


async def require(kube: Kube, cluster: str, stored: str) -> Blueprint:
    """Like `load`, but raises KubeError if it is gone, as when a newer one has replaced it."""
    if blueprint := await load(kube, cluster, stored):
        return blueprint
    raise KubeError(HTTPStatus.GONE, f"ConfigMap {key_of(cluster, stored)[1]} is gone")


async def save(
    kube: Kube, cluster: Names, uid: str, blueprint: Blueprint, found: Mapping[Key, Json]
) -> str:
    """The value for status.blueprint. It is the whole blueprint if no ConfigMap can hold that."""
    text = blueprint.encode()
    key = key_of(cluster.cluster, _reference(text))
    body = found.get(key)
    if body is None:
        wanted = render.document(
            "configmap", name=key[1], names=cluster, owner=cluster.owner(uid), data={_KEY: text}
        )
        try:
            body = await kube.create("ConfigMap", wanted)
        except KubeError as error:
            if error.status == HTTPStatus.CONFLICT:
                body = await kube.get(*key)
            elif error.refused:
                log.debug("the blueprint stays in the status: %s", error)
            else:
                raise
    return _reference(text) if _text(body) == text else _INLINE + text


def key_of(cluster: str, stored: str) -> Key:
    """The ConfigMap that status.blueprint names."""
    return "ConfigMap", f"{cluster}-blueprint-{stored.removeprefix(_REFERENCE)[:10]}"


def _reference(text: str) -> str:
    return _REFERENCE + hashlib.sha256(text.encode()).hexdigest()[:32]


def _text(config_map: Json | None) -> str:
    return str((config_map or {}).get("data", {}).get(_KEY, ""))
