"""An accepted spec, with the pod template and config file that were rendered from it.

The blueprint is stored, so a refused spec leaves the last good one in force, and an operator with
other templates restarts no pod until the spec is edited. This package may import `kube` and `crd`.
"""

import base64
import copy
import hashlib
import ipaddress
import posixpath
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Self

from petcd_operator import names
from petcd_operator.blueprint import extra_args, render
from petcd_operator.crd.later_fields import FIRST_BLUEPRINT_FORMAT, is_for_later_operator
from petcd_operator.crd.model import Json, Model
from petcd_operator.crd.spec import Spec, SpecRefused
from petcd_operator.names import Names

# The format of a blueprint that 0.1.0 must not act on. It is encoded like the first format.
_LATER_FORMAT = "3"
# An edit of only these fields restarts no pod, even if a newer operator has other templates.
_NO_CONCERN_OF_PODS = {
    "replicas",
    "paused",
    "deletion_protection",
    "backup",
    "restore",
    "service",
    "storage",
    "tenants",
}


@dataclass(frozen=True)
class Defaults:
    """What this operator gives a new cluster. A cluster keeps those that it was created with."""

    image: str
    domain: str


class Blueprint(Model):
    generation: int
    spec: Spec
    image: str
    default_image: str
    # The value that a running member must report for each flag of extraArgs.
    settings: dict[str, Any]
    config_file: str
    config_map: str
    pod_template: Json
    # The server's options for spec.standby. They also depend on the keys of its Secret.
    standby_options: dict[str, str] | None = None

    def covers(self, spec: Spec) -> bool:
        """Whether `spec` differs from this blueprint's only in fields that no pod depends on."""
        changed = {field: getattr(spec, field) for field in _NO_CONCERN_OF_PODS}
        if standby := self.spec.standby:
            changed["standby"] = standby.model_copy(update={"promote": spec.wants_promotion})
        return self.spec.model_copy(update=changed) == spec

    def without_fixed_ids(self) -> Self:
        """A copy whose pods leave their user, group and fsGroup to the platform."""
        template = copy.deepcopy(self.pod_template)
        for key in ("runAsUser", "runAsGroup", "fsGroup"):
            del template["spec"]["securityContext"][key]
        return self.model_copy(update={"pod_template": template})

    def encode(self) -> str:
        # After a rollback, an earlier release takes its own default for a field that is left out.
        packed = zlib.compress(self.model_dump_json(by_alias=True, exclude_none=True).encode())
        version = _LATER_FORMAT if is_for_later_operator(self.spec) else FIRST_BLUEPRINT_FORMAT
        return f"{version}:{base64.b64encode(packed).decode()}"

    @classmethod
    def decode(cls, text: str) -> Self:
        version, _, packed = text.partition(":")
        if version not in (FIRST_BLUEPRINT_FORMAT, _LATER_FORMAT):
            raise ValueError(
                f"status.blueprint has format {version[:10]!r}, which this operator cannot read; "
                "run the release that wrote it"
            )
        return cls.model_validate_json(zlib.decompress(base64.b64decode(packed)))


def draft(
    spec: Spec,
    generation: int,
    cluster: Names,
    default_image: str,
    last: Blueprint | None,
    standby_options: dict[str, str] | None = None,
) -> Blueprint:
    """Renders a blueprint, or reuses `last` if the pods need not change. Raises SpecRefused."""
    _refuse_ports(spec)
    if last and last.covers(spec) and last.standby_options == standby_options:
        return last.model_copy(update={"generation": generation, "spec": spec})
    extra = extra_args.check(spec.extra_args)
    config_file = render.text("config", names=cluster, extra=extra.file | (standby_options or {}))
    config_map = cluster.config_map(hashlib.sha256(config_file.encode()).hexdigest()[:10])
    image = spec.image or default_image

    def pod_template(spec: Spec) -> Json:
        return render.document("pod", spec=spec, names=cluster, image=image, config_map=config_map)

    for name, uses in Counter(spec.secret_names(cluster.cluster)).items():
        # One of a user's certificates may serve as several.
        if uses > max(1, list(spec.tls.user_secrets.values()).count(name)):
            raise SpecRefused(f'tls, clusterAPI: the Secret "{name}" has two uses; rename one')
    if (capi := spec.cluster_api) and capi.rke2_secret_name == capi.ca_secret:
        raise SpecRefused(
            f'clusterAPI.rke2SecretName "{capi.ca_secret}": the RKE2 provider keeps a CA of its '
            "own under that name; choose another"
        )
    _refuse_clashes(spec, pod_template(Spec(tls=spec.tls, standby=spec.standby))["spec"])
    return Blueprint(
        generation=generation,
        spec=spec,
        image=image,
        default_image=default_image,
        settings=extra.settings,
        config_file=config_file,
        config_map=config_map,
        pod_template=pod_template(spec),
        standby_options=standby_options,
    )


def _refuse_ports(spec: Spec) -> None:
    hosts = {f"tls.extraSANs[{index}]": host for index, host in enumerate(spec.tls.extra_sans)}
    for field, host in (hosts | {"service.externalHost": spec.service.external_host or ""}).items():
        try:
            if ":" in host:
                ipaddress.IPv6Address(host)
        except ValueError:
            raise SpecRefused(
                f'{field} "{host}": give a name or an address, with no port'
            ) from None


def _refuse_clashes(spec: Spec, plain_pod: Json) -> None:
    for field, keys in (("podLabels", spec.pod_labels), ("podAnnotations", spec.pod_annotations)):
        for key in keys:
            if key.startswith(f"{names.GROUP}/"):
                raise SpecRefused(f'{field} "{key}": that prefix is the operator\'s; use another')
    for index, variable in enumerate(spec.env):
        if str(variable.get("name")).startswith("ETCD_"):
            raise SpecRefused(
                f'env[{index}] "{variable["name"]}": members read a config file and would ignore '
                "it; use extraArgs"
            )
    (container,) = plain_pod["containers"]
    mounts = container["volumeMounts"]
    for field, items, key, own in (
        ("env", spec.env, "name", container["env"]),
        ("extraVolumes", spec.extra_volumes, "name", mounts),
    ):
        for index, item in enumerate(items):
            if any(item.get(key) == each[key] for each in own):
                raise SpecRefused(
                    f'{field}[{index}] "{item[key]}": the operator uses that {key}; choose another'
                )
    volumes = [each["name"] for each in mounts] + [each.get("name") for each in spec.extra_volumes]
    for index, mount in enumerate(spec.extra_volume_mounts):
        path = PurePosixPath(posixpath.normpath("/" + str(mount.get("mountPath")).lstrip("/")))
        if any(path.is_relative_to(each["mountPath"]) for each in mounts):
            raise SpecRefused(
                f'extraVolumeMounts[{index}] "{mount["mountPath"]}": the operator uses that '
                "mountPath; choose another"
            )
        if mount.get("name") not in volumes:
            raise SpecRefused(
                f'extraVolumeMounts[{index}] "{mount.get("name")}": no such volume; '
                "add it to extraVolumes"
            )
