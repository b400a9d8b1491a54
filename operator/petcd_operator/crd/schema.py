"""The CRDs and the cluster chart's values schema, derived from the spec and status types."""

from petcd_operator import names
from petcd_operator.crd import later_fields
from petcd_operator.crd.backup_spec import DEFAULTED_BUMP_REVISION
from petcd_operator.crd.etcd_backup import BackupSpec, BackupStatus
from petcd_operator.crd.etcd_restore import RestoreSpec, RestoreStatus
from petcd_operator.crd.etcd_tenant import TenantSpec, TenantStatus
from petcd_operator.crd.model import Json, Model, cel
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus

# Leaves room for the suffixes of pod names, revision labels and Services within 63 characters.
MAX_NAME_LENGTH = 50
# The name of a resource of any other kind is a label's value on the objects that are made for it.
MAX_LABEL_LENGTH = 63

# The columns of `kubectl get`: name, type, path, and whether only `-o wide` shows it.
_Columns = tuple[tuple[str, str, str, bool], ...]
_CLUSTER_COLUMNS: _Columns = (
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status', False),
    ("Replicas", "integer", ".spec.replicas", False),
    ("Serving", "integer", ".status.readyReplicas", False),
    ("Leader", "string", ".status.leader", False),
    ("Health", "string", '.status.conditions[?(@.type=="Ready")].reason', False),
    ("State", "string", '.status.conditions[?(@.type=="UpToDate")].reason', False),
    ("Version", "string", ".status.version", False),
    ("Outdated", "string", '.status.conditions[?(@.type=="ImageOutdated")].status', False),
    ("Age", "date", ".metadata.creationTimestamp", False),
    ("Standby", "string", ".status.standby.state", True),
    ("Endpoints", "string", ".status.endpoints", True),
    ("Image", "string", ".status.image", True),
    ("Message", "string", '.status.conditions[?(@.type=="UpToDate")].message', True),
)
_BACKUP_COLUMNS: _Columns = (
    ("Cluster", "string", ".spec.clusterName", False),
    ("Phase", "string", ".status.phase", False),
    ("Revision", "integer", ".status.revision", False),
    ("Bytes", "integer", ".status.sizeBytes", False),
    ("Age", "date", ".metadata.creationTimestamp", False),
    ("Cluster ID", "string", ".status.clusterID", True),
    ("Location", "string", ".status.location", True),
    ("Message", "string", '.status.conditions[?(@.type=="Ready")].message', True),
)
_RESTORE_COLUMNS: _Columns = (
    ("Cluster", "string", ".spec.clusterName", False),
    ("Phase", "string", ".status.phase", False),
    ("Revision", "integer", ".status.revision", False),
    ("Time", "string", ".status.time", False),
    ("Keeps old data", "boolean", ".spec.keepOldData", False),
    ("Age", "date", ".metadata.creationTimestamp", False),
    ("Message", "string", '.status.conditions[?(@.type=="Ready")].message', True),
)
_TENANT_COLUMNS: _Columns = (
    ("Cluster", "string", ".spec.clusterName", False),
    ("Prefix", "string", ".spec.prefix", False),
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status', False),
    ("State", "string", '.status.conditions[?(@.type=="Ready")].reason', False),
    ("Keys", "integer", ".status.usage.keys", False),
    ("Bytes", "integer", ".status.usage.liveBytes", False),
    ("Quota", "integer", ".status.usage.quotaBytes", False),
    ("Age", "date", ".metadata.creationTimestamp", False),
    ("User", "string", ".status.user", True),
    ("Message", "string", '.status.conditions[?(@.type=="Ready")].message', True),
)
_SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}


def custom_resource_definitions() -> list[Json]:
    cluster = _definition(names.KIND, _CLUSTER_COLUMNS, cluster_schema())
    cluster["spec"]["names"]["shortNames"] = ["petcd"]
    cluster["spec"]["versions"][0]["subresources"]["scale"] = _SCALE
    return [
        cluster,
        _definition(names.BACKUP_KIND, _BACKUP_COLUMNS, backup_schema()),
        _definition(names.RESTORE_KIND, _RESTORE_COLUMNS, restore_schema()),
        _definition(names.TENANT_KIND, _TENANT_COLUMNS, tenant_schema()),
    ]


def _definition(kind: str, columns: _Columns, schema: Json) -> Json:
    plural = names.PLURALS[kind]
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "type": of_type, "jsonPath": path} | ({"priority": 1} if wide else {})
            for name, of_type, path, wide in columns
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower()},
            "versions": [version],
        },
    }


def cluster_schema() -> Json:
    name_rule = (
        f"size(self.metadata.name) <= {MAX_NAME_LENGTH} && "
        "self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
        f"the name must be at most {MAX_NAME_LENGTH} lower-case letters, digits and dashes, "
        "and start with a letter",
    )
    restore_rule = (
        "has(self.spec.restore) || !has(oldSelf.spec.restore) || has(oldSelf.status.clusterID)",
        "restore cannot be removed before it is done; delete the EtcdCluster instead",
    )
    default = _without_empty(Spec().to_json())
    return {
        "type": "object",
        "description": "A cluster of petcd members, which speak etcd's v3 API.",
        "properties": _properties(
            {"description": "The cluster that is wanted.", "default": default, **_structural(Spec)},
            ClusterStatus,
            "The cluster that the operator last saw.",
        ),
        **cel(name_rule, restore_rule, _restore_edit_rule(), *later_fields.cluster_rules()),
    }


def backup_schema() -> Json:
    about = "One snapshot of an EtcdCluster, which outlives the cluster."
    return _resource_schema("backup", about, BackupSpec, BackupStatus, *later_fields.backup_rules())


def restore_schema() -> Json:
    about = "Turns an EtcdCluster back to a backup, under the same address and certificates."
    return _resource_schema("restore", about, RestoreSpec, RestoreStatus)


def tenant_schema() -> Json:
    about = "A user of an EtcdCluster who is kept to one prefix, with a quota and a Secret."
    return _resource_schema("tenant", about, TenantSpec, TenantStatus)


def _resource_schema(
    noun: str, about: str, spec: type[Model], status: type[Model], *rules: tuple[str, str]
) -> Json:
    name_rule = (
        f"size(self.metadata.name) <= {MAX_LABEL_LENGTH}",
        f"the name must be at most {MAX_LABEL_LENGTH} characters",
    )
    wanted = {"description": f"The {noun} that is wanted.", **_structural(spec)}
    return {
        "type": "object",
        "description": about,
        "required": ["spec"],
        "properties": _properties(wanted, status, "What became of it."),
        **cel(name_rule, *rules),
    }


def _properties(spec: Json, status: type[Model], about_status: str) -> Json:
    unseen = {"observedGeneration": status.model_fields["observed_generation"].default}
    return {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": spec,
        "status": {"description": about_status, "default": unseen, **_structural(status)},
    }


def _restore_edit_rule() -> tuple[str, str]:
    """spec.restore may be set or changed only while the operator lets no member start."""
    new, old = "self.spec.restore", "oldSelf.spec.restore"
    same = [
        f"(has({new}.{it}) ? has({old}.{it}) && {new}.{it} == {old}.{it} : !has({old}.{it}))"
        for it in (
            "backupName",
            "volume",
            "s3",
            "gcs",
            "azure",
            "latest",
            "time",
            "revision",
            "line",
            "identitySecretName",
            "skipHashCheck",
        )
    ]
    # Replacing a resource with its own manifest drops the default that 0.1.0 stored in it.
    bumps = (
        f"(has({it}.bumpRevision) ? {it}.bumpRevision : {DEFAULTED_BUMP_REVISION})"
        for it in (new, old)
    )
    same.append(" == ".join(bumps))
    held_back = (
        "!has(oldSelf.status.clusterID) && has(oldSelf.status.conditions) && "
        "oldSelf.status.conditions.exists(it, it.reason in "
        "['BackupsFound', 'DestinationUnreadable', 'LookingForBackups', 'RestoreFailed'])"
    )
    # On a cluster that has formed, `latest` only prepares for the day after its loss.
    for_later = f"has(oldSelf.status.clusterID) && has({new}.latest) && {new}.latest"
    return (
        f"!has({new}) || (has({old}) && {' && '.join(same)}) || ({held_back}) || ({for_later})",
        "restore is for a new cluster, or one that is stalled before its first start; create an "
        "EtcdRestore to restore this one",
    )


def values_schema() -> Json:
    """The spec as Helm checks it. Unlike a CRD, JSON Schema must be told to refuse a typo."""
    schema = _closed(_structural(Spec))
    schema["properties"]["global"] = {"type": "object", "description": "Set by a parent chart."}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _structural(model: type[Model]) -> Json:
    """Pydantic's schema in the subset that Kubernetes takes: no references, no nulls."""
    root = model.model_json_schema()
    definitions = root.pop("$defs", {})

    def convert(source: Json) -> Json:
        node = {key: value for key, value in source.items() if key != "title"}
        if "anyOf" in node:
            (present,) = (each for each in node.pop("anyOf") if each != {"type": "null"})
            return convert(present | node)
        if "$ref" in node:
            if "default" in node:
                node["default"] = node["default"] and _without_empty(node["default"])
            return convert(definitions[node.pop("$ref").rpartition("/")[2]] | node)
        if node.get("default") is None:
            node.pop("default", None)
        if "description" in node:
            node["description"] = " ".join(node["description"].split())
        if "properties" in node:
            node["properties"] = {key: convert(each) for key, each in node["properties"].items()}
        if "items" in node:
            node["items"] = convert(node["items"])
        return node

    return convert(root)


def _without_empty(default: Json) -> Json:
    """The API server validates a default as it stands, before it fills in nested defaults."""
    given = {key: each for key, each in default.items() if each not in (None, [], {})}
    return {
        key: _without_empty(each) if isinstance(each, dict) else each for key, each in given.items()
    }


def _closed(node: Json) -> Json:
    closed: Json = {k: v for k, v in node.items() if not k.startswith("x-kubernetes-")}
    if "properties" in node:
        closed["properties"] = {key: _closed(each) for key, each in node["properties"].items()}
        closed["additionalProperties"] = False
    if "items" in node:
        closed["items"] = _closed(node["items"])
    return closed
