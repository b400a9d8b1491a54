"""Puts the CA of an encrypted backup back, before the restored cluster has any pod.

By then the operator has made a CA for the new cluster, which has signed for no running member. That
one alone is ever replaced, and the pass over the cluster then issues every certificate again.
"""

import json
from datetime import datetime, timedelta

from petcd_operator.backup import sealed_ca
from petcd_operator.backup.tasks import IDENTITY_KEY, Result
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.kube.client import Kube
from petcd_operator.kube.resource import Resource
from petcd_operator.tls import pki
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.secret import CA, CERTIFICATE, Secret

# How far the operator's clock may be behind the API server's.
_CLOCK_SKEW = timedelta(minutes=5)
_BY_HAND = (
    "If clients need it, put the backup's .ca.age file in its place: "
    "`age -d -i KEY FILE | kubectl replace -f -`"
)


async def put_back(kube: Kube, resource: Resource, spec: Spec, result: Result) -> Wait | None:
    """Returns None once the CA's Secret has been read back, or is to stay as it is."""
    name = spec.tls.ca_secret(resource.name)
    if result.ca_problem:
        await _warn(resource, f"{result.ca_problem}. {_BY_HAND}")
    if not result.sealed_ca:
        return None
    restored = await _unsealed(kube, spec, result.sealed_ca)
    if isinstance(restored, Wait):
        return restored
    if (body := await kube.get("Secret", name)) is None:
        return Wait(Reason.Restoring, f"waiting for Secret {name}")
    present = Secret.decode(body)
    if restored.pair.certificate in (*present.certificates(CERTIFICATE), *present.certificates(CA)):
        return None
    if restored.generation < spec.tls.oldest_trusted_generation:
        await _warn(resource, "it is of a generation before tls.oldestTrustedGeneration")
        return None
    if not _was_made_for(resource, body):
        await _warn(resource, f"Secret {name} has another, from before this cluster. {_BY_HAND}")
        return None
    kept = ("name", "resourceVersion", "labels", "annotations")
    metadata = {key: value for key, value in body["metadata"].items() if key in kept}
    replaced = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": body["type"]}
    await kube.apply(replaced | {"data": restored.secret().encode()}, force=True)
    return Wait(Reason.Restoring, f"putting the backup's CA into Secret {name}")


async def _unsealed(kube: Kube, spec: Spec, sealed: str) -> Authority | Wait:
    assert spec.restore
    name = spec.restore.identity_secret_name
    assert name
    identity = Secret.decode(await kube.get("Secret", name) or {}).raw(IDENTITY_KEY)
    if (manifest := sealed_ca.unseal(sealed, identity)) is None:
        why = f"Secret {name} was changed or deleted before the CA was restored; put it back"
        return Wait(Reason.RestoreFailed, why, stalled=True)
    try:
        return Authority.read(Secret.decode(json.loads(manifest)))
    except ValueError as error:
        why = f"the backup's CA is unusable: {error}. To do without it, delete its .ca.age file"
        return Wait(Reason.RestoreFailed, f"{why}, and name the snapshot's file", stalled=True)


def _was_made_for(resource: Resource, body: Json) -> bool:
    """A CA that was kept has an older Secret, and one that was put back an older certificate."""
    created, stored = (
        datetime.fromisoformat(each["metadata"]["creationTimestamp"])
        for each in (resource.body, body)
    )
    return stored >= created and all(
        pki.issued_at(certificate) >= created - _CLOCK_SKEW
        for certificate in Secret.decode(body).certificates(CERTIFICATE)
    )


async def _warn(resource: Resource, why: str) -> None:
    await resource.post_event("CANotRestored", f"the backup's CA is not used: {why}", warning=True)
