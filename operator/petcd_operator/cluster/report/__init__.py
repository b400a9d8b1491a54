"""What a pass says of a cluster: its status, its conditions and its warning Events.

Only `publish` writes; the modules of this package are pure. It may import `desired` and `plan`.
"""

from collections.abc import Mapping

from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan.steps import Step
from petcd_operator.cluster.report import conditions, standby, status_fields, versions
from petcd_operator.crd.reasons import Verdict, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.resource import Resource
from petcd_operator.tls import current_secrets
from petcd_operator.tls.secret import Secret


def summarise(
    last: ClusterStatus,
    spec: Spec,
    seen: Observation,
    secrets: Mapping[str, Secret],
    operator_image: str,
) -> tuple[ClusterStatus, dict[str, Verdict]]:
    """The status without its conditions, and the conditions that do not depend on the step."""
    version = versions.oldest(seen, last.version)
    verdicts = conditions.health(spec, seen, last)
    verdicts["ImageOutdated"] = versions.verdict(spec, seen, version, operator_image)
    if seen.standby:
        verdicts["Synced"] = standby.synced(spec, seen, seen.standby)
    fields = {
        "standby": seen.standby,
        "certificates": current_secrets.expiries(spec, seen.names, secrets),
        "ca_generation": current_secrets.ca_generation(
            spec, seen.names, secrets, last.ca_generation, bool(seen.cluster_id)
        ),
        "version": version,
    }
    return status_fields.describe(last, spec, seen).model_copy(update=fields), verdicts


async def publish(
    resource: Resource, status: ClusterStatus, verdicts: Mapping[str, Verdict], step: Step
) -> None:
    """Writes the status, and posts a warning for each trouble that the last one did not show."""
    last, stalled = resource.status, resource.status.condition("Stalled")
    status = conditions.conclude(status, resource.generation, verdicts, step, timestamp())
    await resource.write_status(status)
    told = stalled and (str(stalled.reason), stalled.observed_generation)
    # Two conditions may have the same reason, and it gets one Event.
    warnings: dict[str, str] = {}
    if isinstance(step, Wait) and step.stalled and told != (step.reason, resource.generation):
        warnings[step.reason] = step.message
    for kind in ("Alarm", "VolumeDeleted"):
        raised, reason, message = verdicts.get(kind, (False, "", ""))
        if raised and not ((known := last.condition(kind)) and known.reason == reason):
            warnings.setdefault(reason, message)
    for reason, message in warnings.items():
        await resource.post_event(reason, message, warning=True)
    for reason, message, is_warning in standby.events(last.standby, status.standby):
        await resource.post_event(reason, message, warning=is_warning)
