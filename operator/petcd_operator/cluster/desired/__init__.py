"""The Secrets and the rendered objects that a cluster should have, given an observation.

Nothing here does I/O. It may import `observe` for its types, and `plan` for the layout.
"""

from datetime import UTC, datetime

from petcd_operator.backup.continuous import deployment
from petcd_operator.blueprint import Blueprint
from petcd_operator.cluster.desired import addresses, children
from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.observe.live import LiveObjects
from petcd_operator.cluster.plan.layout import layout
from petcd_operator.crd.model import Json
from petcd_operator.crd.spec import Spec
from petcd_operator.kube.metadata import Key
from petcd_operator.kube.resource import Resource
from petcd_operator.tls import control_plane, current_secrets
from petcd_operator.tls.desired_secrets import DesiredSecrets, SecretInputs, desired_from
from petcd_operator.tls.secret import Secret


def secrets(resource: Resource, spec: Spec, live: LiveObjects, seen: Observation) -> DesiredSecrets:
    cluster, uid, status = seen.names, resource.uid, resource.status
    answering = [pod for pod in seen.pods.values() if pod.report and not seen.lacks_files(pod)]
    usable, formed = live.usable_secrets(cluster, spec, uid), bool(seen.cluster_id)
    foreign = {name: Secret.decode(it) for name, it in live.secrets.items() if name not in usable}
    inputs = SecretInputs(
        spec=spec,
        cluster=cluster,
        uid=uid,
        secrets=usable,
        now=datetime.fromtimestamp(seen.now_s, UTC),
        endpoints=addresses.endpoints(spec, seen, status.endpoints),
        external_hosts=tuple(addresses.external_hosts(spec, seen, status.external_hosts)),
        delivered=len(answering) == len(seen.pods),
        ca_generation=current_secrets.ca_generation(
            spec, cluster, usable, status.ca_generation, formed
        ),
        foreign=foreign,
    )
    return desired_from(inputs)


def backup_deployment(
    resource: Resource,
    blueprint: Blueprint,
    live: LiveObjects,
    seen: Observation,
    image: str,
    *,
    is_stopped: bool,
) -> dict[Key, Json]:
    """That of the continuous backup, while there is a cluster to follow."""
    spec, cluster = blueprint.spec, seen.names
    if not (spec.backup and spec.backup.continuous and seen.cluster_id and spec.replicas):
        return {}
    secrets = live.usable_secrets(cluster, spec, resource.uid)
    ca = secrets.get(spec.tls.ca_secret(cluster.cluster), Secret())
    try:
        ca.pair()
    except ValueError:
        ca = Secret()
    body = deployment.body(blueprint, cluster, resource.uid, image, ca.files, is_stopped=is_stopped)
    return {(deployment.KIND, cluster.continuous_backup): body}


def objects(
    resource: Resource,
    blueprint: Blueprint,
    live: LiveObjects,
    seen: Observation,
    wanted: DesiredSecrets,
) -> tuple[dict[Key, Json], dict[Key, Json]]:
    """The objects that should exist, and the live ones that are to be compared with them."""
    spec, uid = blueprint.spec, resource.uid
    bodies = {("Secret", name): body for name, body in wanted.bodies.items()}
    node_port = addresses.node_port(spec, resource.status.endpoints)
    bodies |= children.wanted(blueprint, seen.names, uid, layout(spec, seen), live, node_port)
    found = dict(live.objects)
    for name, body in live.secrets.items():
        # Of the unwanted Secrets only a control plane's are deleted. Pods may mount the others.
        kept = wanted.problem or name in spec.tls.user_secrets.values()
        if name in wanted.bodies or (control_plane.is_written_for(body, uid) and not kept):
            found["Secret", name] = body
    return bodies, found
