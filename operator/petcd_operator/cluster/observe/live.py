"""Reads a cluster's Kubernetes objects, in the order that a safe decision needs."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from petcd_operator.crd.model import Json
from petcd_operator.crd.spec import Spec
from petcd_operator.kube.client import KubeReader
from petcd_operator.kube.metadata import Key, belongs
from petcd_operator.names import Names
from petcd_operator.tls.secret import Secret


@dataclass(frozen=True)
class LiveObjects:
    # These are all that have the cluster's names or label, even if they are someone else's.
    objects: Mapping[Key, Json]
    pods: list[Json]
    claims: list[Json]
    secrets: Mapping[str, Json] = field(default_factory=dict, repr=False)

    def without(self, key: Key) -> "LiveObjects":
        return replace(self, objects={k: body for k, body in self.objects.items() if k != key})

    def usable_secrets(self, cluster: Names, spec: Spec, uid: str) -> dict[str, Secret]:
        """This cluster's own Secrets, and the user's that its spec names."""
        return {
            name: Secret.decode(body)
            for name, body in self.secrets.items()
            if name in spec.tls.user_secrets.values() or belongs(body, cluster, uid)
        }


async def read(kube: KubeReader, cluster: Names, spec: Spec) -> LiveObjects:
    keys = [
        ("StatefulSet", cluster.cluster),
        ("Service", cluster.cluster),
        ("Service", cluster.peer_service),
        ("PodDisruptionBudget", cluster.cluster),
        ("ConfigMap", cluster.retired_list),
    ]
    named, config_maps, claims = await asyncio.gather(
        asyncio.gather(*(kube.get(*key) for key in keys)),
        kube.select("ConfigMap", cluster.selector_text),
        _claims(kube, cluster, spec),
    )
    objects = {key: body for key, body in zip(keys, named, strict=True) if body}
    objects |= {("ConfigMap", body["metadata"]["name"]): body for body in config_maps}
    # The pods are read after the StatefulSet, so that none is older than the revision that it is
    # compared with.
    return LiveObjects(objects, await kube.select("Pod", cluster.selector_text), claims)


async def with_config_map(kube: KubeReader, live: LiveObjects, name: str) -> LiveObjects:
    """Adds the ConfigMap of this name, which `read` misses if it lacks the cluster's label."""
    key = ("ConfigMap", name)
    body = live.objects.get(key) or await kube.get(*key)
    return replace(live, objects={**live.objects, key: body}) if body else live


async def with_backup_deployment(
    kube: KubeReader, live: LiveObjects, cluster: Names, spec: Spec
) -> LiveObjects:
    """Adds that of the continuous backup. Another of its name matters only if one is wanted."""
    name, is_wanted = cluster.continuous_backup, spec.backup and spec.backup.continuous
    for body in await _labelled_or_named(kube, "Deployment", cluster, [name] if is_wanted else []):
        if body["metadata"]["name"] == name:
            return replace(live, objects={**live.objects, ("Deployment", name): body})
    return live


async def with_secrets(
    kube: KubeReader, live: LiveObjects, cluster: Names, spec: Spec
) -> LiveObjects:
    if not spec.tls.enabled:
        return live
    needed = spec.secret_names(cluster.cluster)
    bodies = await _labelled_or_named(kube, "Secret", cluster, needed)
    return replace(live, secrets={body["metadata"]["name"]: body for body in bodies})


async def _claims(kube: KubeReader, cluster: Names, spec: Spec) -> list[Json]:
    if spec.storage.ephemeral:
        return []
    needed = [cluster.volume(n) for n in range(spec.replicas)]
    return await _labelled_or_named(kube, "PersistentVolumeClaim", cluster, needed)


async def _labelled_or_named(
    kube: KubeReader, kind: str, cluster: Names, needed: list[str]
) -> list[Json]:
    labelled = await kube.select(kind, cluster.selector_text)
    unseen = set(needed) - {body["metadata"]["name"] for body in labelled}
    named = await asyncio.gather(*(kube.get(kind, name) for name in unseen))
    return labelled + [body for body in named if body]
