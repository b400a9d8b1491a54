"""Decides whether an edited spec comes into force. If not, the last accepted one stays in force.

It only reads and makes dry runs. The reconciler stores the blueprint and posts the warnings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from petcd_operator.backup import cron
from petcd_operator.blueprint import Blueprint, draft, extra_args, standby, store
from petcd_operator.cluster import dry_runs
from petcd_operator.cluster.observe import live, volume_annotations
from petcd_operator.crd import later_fields
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec, SpecRefused
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.kube import metadata, policies
from petcd_operator.kube.client import Kube, KubeError
from petcd_operator.kube.resource import Resource
from petcd_operator.names import Names
from petcd_operator.tls import pki, user_secrets
from petcd_operator.tls.secret import CA, CERTIFICATE, Secret


@dataclass(frozen=True)
class Acceptance:
    # The one in force, or None if no spec has been accepted yet.
    blueprint: Blueprint | None
    # Why that is not the blueprint of this generation.
    refusal: Wait | None = None
    # The reason and message of each Event to post about the spec.
    warnings: Sequence[tuple[str, str]] = ()


async def accept(
    kube: Kube,
    resource: Resource,
    cluster: Names,
    default_image: str,
    found: live.LiveObjects,
    remembered: Blueprint | None,
) -> Acceptance:
    """`remembered` is the blueprint of the last pass."""
    spec, stored = resource.spec, resource.status.blueprint
    try:
        last = await store.load(kube, resource.name, stored, found.objects, remembered)
    except ValueError as error:
        return Acceptance(None, Wait(Reason.UnreadableStatus, str(error), stalled=True))
    if last and (dropped := later_fields.dropped(last.spec, spec, resource.status)):
        message = (
            f"{', '.join(dropped)}: gone from the spec, as after a rollback of the CRDs, and still "
            "in force. Put it back with `kubectl apply`. To remove such a field, put it back first"
        )
        return Acceptance(last, Wait(Reason.FieldsDropped, message, stalled=True))
    options = await _standby_options(kube, spec, cluster)
    if isinstance(options, Wait):
        return Acceptance(last, options)
    # A restore from a backup can bring the status back under another generation number.
    asked = (resource.generation, spec, options)
    if last and (last.generation, last.spec, last.standby_options) == asked:
        return Acceptance(last)
    warnings = []
    try:
        blueprint = draft(spec, resource.generation, cluster, default_image, last, options)
        _check_standby(spec, last, resource.status, found)
        if last is None:
            _check_kept_volumes(spec, cluster, found)
        if spec.backup:
            cron.check(spec.backup, datetime.now(UTC))
        if spec.deletion_protection and not await policies.protects_cluster(kube, resource.name):
            raise SpecRefused(
                "deletionProtection: nothing enforces it here. It takes Kubernetes 1.30 and the "
                "ValidatingAdmissionPolicy that is installed with the CRDs"
            )
        if wait := await _check_certificates(kube, resource, cluster, last, found):
            return Acceptance(last, wait)
        is_adopted = last is None and volume_annotations.kept(found.claims).cluster_id
        if is_adopted and spec.needs_backup:
            why = "adopting the volumes of an earlier restore; to restore again, delete them first"
            warnings.append(("RestoreSkipped", why))
        if last and not spec.storage.ephemeral and not _same(spec, last.spec, "storage"):
            await dry_runs.check_claim(kube, spec.storage, cluster)
        reused = last and last.covers(spec) and last.standby_options == options
        if not (last and reused and _same(spec, last.spec, "service", "storage")):
            found = await live.with_config_map(kube, found, blueprint.config_map)
            if last and last.pod_template == blueprint.pod_template:
                await dry_runs.check_objects(kube, blueprint, cluster, resource.uid, found)
            else:
                blueprint = await _with_admitted_pods(kube, blueprint, cluster, resource.uid, found)
            warnings += extra_args.cautions(spec)
    except SpecRefused as error:
        return Acceptance(last, Wait(Reason.SpecRefused, str(error), stalled=True), warnings)
    except KubeError as error:
        if last is None:
            raise
        return Acceptance(
            last, Wait(Reason.OperatorError, f"cannot try the spec out: {error}"), warnings
        )
    return Acceptance(blueprint, None, warnings)


def in_force(blueprint: Blueprint, asked: Spec) -> Spec:
    """The blueprint's spec, but `paused` and `whenDeleted: Retain` hold even in a refused edit."""
    storage = blueprint.spec.storage
    if asked.storage.when_deleted == "Retain":
        storage = storage.model_copy(update={"when_deleted": "Retain"})
    return blueprint.spec.model_copy(update={"paused": asked.paused, "storage": storage})


def _same(spec: Spec, other: Spec, *fields: str) -> bool:
    return all(getattr(spec, field) == getattr(other, field) for field in fields)


async def _with_admitted_pods(
    kube: Kube, blueprint: Blueprint, cluster: Names, uid: str, found: live.LiveObjects
) -> Blueprint:
    """The blueprint, without its fixed IDs if only that gets pods admitted. Raises SpecRefused.

    Plain Kubernetes makes a volume writable only for a pod that names an fsGroup. OpenShift refuses
    IDs outside a namespace's range, and assigns its own to a pod that names none.
    """

    async def refusal_of(choice: Blueprint) -> str | None:
        try:
            await dry_runs.check_objects(kube, choice, cluster, uid, found)
            await dry_runs.check_pod(kube, choice, cluster)
        except SpecRefused as error:
            return str(error)
        return None

    if not (refusal := await refusal_of(blueprint)):
        return blueprint
    if blueprint.spec.pod_security_context is not None:
        raise SpecRefused(refusal)
    unfixed = blueprint.without_fixed_ids()
    if second := await refusal_of(unfixed):
        raise SpecRefused(". Without a fixed user: ".join(dict.fromkeys((refusal, second))))
    # The first refusal may have had a cause that has passed, such as a missing ServiceAccount.
    return unfixed if await refusal_of(blueprint) else blueprint


async def _check_certificates(
    kube: Kube, resource: Resource, cluster: Names, last: Blueprint | None, found: live.LiveObjects
) -> Wait | None:
    """Checks them only if the edit concerns them, so that a bad one blocks no other edit."""
    spec, old = resource.spec, last.spec if last else None
    if old and spec.replicas <= old.replicas and _same(spec, old, "tls", "auth", "service"):
        return None
    secrets: dict[str, Secret] = {}
    for each in filter(None, (old, spec)):
        found = await live.with_secrets(kube, found, cluster, each)
        secrets |= found.usable_secrets(cluster, each, resource.uid)
    if problem := user_secrets.problem(spec, cluster, secrets, datetime.now(UTC)):
        return problem
    if old and old.tls.user_secrets != spec.tls.user_secrets and resource.status.cluster_id:
        user_secrets.check_change(old, spec, cluster, secrets)
    return None


async def _standby_options(kube: Kube, spec: Spec, cluster: Names) -> dict[str, str] | Wait | None:
    """Every pass looks at the Secret, since a member that restarts cannot do without it."""
    if spec.standby is None:
        return None
    secret, name, tls = Secret(), spec.standby.secret_name, spec.tls
    # The operator issues this one only after the spec has been accepted.
    is_issued = (
        tls.enabled and not tls.client_secret_name and name == tls.client_secret(cluster.cluster)
    )
    if name and not is_issued:
        if (body := await kube.get("Secret", name)) is None:
            return Wait(Reason.WaitingForSecret, f'standby.secretName: there is no Secret "{name}"')
        secret = Secret.decode(body)
    try:
        files = standby.ISSUED_FILES if is_issued else secret.files
        options = standby.options(spec.standby, cluster, files)
        if secret.raw(CA):
            pki.certificates(secret.pem(CA), CA)
        if secret.raw(CERTIFICATE):
            secret.pair()
    except SpecRefused as error:
        return Wait(Reason.SpecRefused, str(error), stalled=True)
    except ValueError as error:
        message = f'standby.secretName: in Secret "{name}", {error}'
        return Wait(Reason.BadCertificate, message, stalled=True)
    return options


def _check_standby(
    spec: Spec, last: Blueprint | None, status: ClusterStatus, found: live.LiveObjects
) -> None:
    """Refuses to give a source to a cluster with data of its own, or to take a standby's away."""
    had_source = bool(last and last.spec.source_endpoints)
    has_formed = bool(volume_annotations.remembered(status, found.claims).cluster_id)
    if spec.standby and not (spec.source_endpoints or has_formed):
        raise SpecRefused("standby.endpoints: a new cluster needs them, or it would start empty")
    is_removed = had_source and not spec.source_endpoints
    is_removed |= bool(last and last.spec.standby and not spec.standby)
    if is_removed and status.standby and status.standby.state != "Promoted":
        raise SpecRefused(
            f"standby: it cannot be removed while the cluster is a standby "
            f"({status.standby.state}). Promote it first, or delete the EtcdCluster and its volumes"
        )
    # Without `last`, volumes are being adopted, and a member whose data is its own refuses to run.
    is_added = spec.source_endpoints and last and not (had_source or status.standby)
    is_fenced = any(str(each.reason) == Reason.Fenced for each in status.conditions)
    if is_added and (has_formed or found.pods) and not is_fenced:
        raise SpecRefused(
            "standby.endpoints: this cluster has started with data of its own, and no standby has "
            "taken over from it. Remove the field, and create another EtcdCluster as the standby"
        )


def _check_kept_volumes(spec: Spec, cluster: Names, found: live.LiveObjects) -> None:
    kept = volume_annotations.kept(found.claims)
    if kept.cluster_id and kept.secure != spec.tls.enabled:
        raise SpecRefused(
            f"tls.enabled: the kept volumes hold a cluster {'with' if kept.secure else 'without'} "
            "TLS; create the EtcdCluster again with that setting, or delete them"
        )
    # Claim 0 does not count unless it is marked: it may be the user's, or that of a failed restore.
    # The restore's Job refuses it if it has data.
    staying = [
        name
        for claim in found.claims
        if (name := claim["metadata"]["name"]) != cluster.volume(0)
        or volume_annotations.read(claim).cluster_id
        if not metadata.is_deleted(claim)
    ]
    if spec.needs_backup and staying and kept.origin != spec.restore_digest:
        raise SpecRefused(
            f"restore: it would not be used, since {', '.join(sorted(staying))} exist; delete "
            "them, or create the EtcdCluster again without restore to adopt them"
        )
