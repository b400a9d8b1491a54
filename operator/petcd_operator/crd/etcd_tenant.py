"""The spec and status of an EtcdTenant, and what an EtcdCluster says about its tenants."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.config import JsonDict

from petcd_operator.crd.model import (
    BY_TYPE,
    DATE_TIME,
    OBJECT_NAME,
    Model,
    cel,
    quantity_field,
    validated_by,
)
from petcd_operator.crd.security_spec import KubeadmSecrets
from petcd_operator.crd.status import Condition

_Namespace = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]
_INT64: JsonDict = {"format": "int64"}


class Quota(Model):
    bytes: str | None = quantity_field("bytes", default=None)
    """How much the keys may take, such as `1Gi`. A write that would pass it is refused, and reads
    and deletes go on."""

    writes_per_second: int | None = Field(default=None, ge=1, le=1_000_000)
    """Writes beyond this rate are refused as too many requests."""


class Tenants(Model):
    namespaces: list[_Namespace] = Field(default_factory=list, max_length=2000)
    """The namespaces, besides the cluster's own, whose EtcdTenants are served. Taking one off the
    list ends its tenants' access, and keeps their keys."""

    max_quota: Quota = Quota()
    """No tenant gets more than this, and one that sets no limit gets this one."""

    max_prefixes_per_namespace: int = Field(default=10, ge=1, le=100_000)
    """How many prefixes each of `namespaces` may hold. Those in which its deleted tenants left data
    count too. Lowering it ends no tenant's access."""


class TenantSpec(Model):
    model_config = validated_by(
        (
            "self.access == 'ReadWrite' || self.whenDeleted == 'Retain'",
            "a ReadOnly tenant cannot delete its keys; drop whenDeleted",
        ),
        ("self.adoptKeys || !has(self.confineUser)", "confineUser needs adoptKeys"),
    )

    cluster_name: str = Field(pattern=OBJECT_NAME, max_length=63)
    """The EtcdCluster, which needs TLS and auth. An edit copies no key. It ends the access to the
    earlier cluster, unless it names a standby."""

    cluster_namespace: _Namespace | None = None
    """The cluster's namespace. Unset: the tenant's. The cluster's spec.tenants.namespaces must name
    the tenant's if they differ."""

    prefix: str = Field(
        max_length=200,
        json_schema_extra=cel(
            (
                "self.matches('^/?([-A-Za-z0-9_.:@]+/)+$')",
                "prefix must be one or more names that each end with a slash, such as /team-a/; "
                "a name has letters, digits and -_.:@",
            ),
            ("self == oldSelf", "prefix cannot change; create another EtcdTenant"),
        ),
    )
    """The tenant's keys are those that start with this. It ends with a slash, so that `/a/` does
    not take in `/ab/`."""

    access: Literal["ReadWrite", "ReadOnly"] = Field(
        default="ReadWrite",
        json_schema_extra=cel(
            ("self == oldSelf", "access cannot change; create another EtcdTenant")
        ),
    )
    """What the tenant may do with its keys."""

    quota: Quota = Quota()
    """The tenant's limits. Unset: the cluster's spec.tenants.maxQuota."""

    adopt_keys: bool = False
    """Take the prefix although it holds keys that are not this tenant's. Only a user who may read
    the Secrets of the cluster's namespace may set it."""

    confine_user: str | None = Field(default=None, min_length=1, max_length=253)
    """A user that another program, such as Kamaji, makes for this prefix. It is given the role
    `petcd:tenant`, unless it has the role `root`. Its other roles and its end are left to that
    program."""

    when_deleted: Literal["Retain", "Delete"] = "Retain"
    """What becomes of the keys when the EtcdTenant is deleted. One of the same name, prefix and
    access gets those that are retained."""

    cluster_api: KubeadmSecrets | None = Field(default=None, alias="clusterAPI")
    """Write the Secrets from which Cluster API gives a control plane this prefix."""


class Usage(Model):
    keys: int = Field(json_schema_extra=_INT64)
    """Number of keys."""

    live_bytes: int = Field(json_schema_extra=_INT64)
    """Bytes of their current versions."""

    history_bytes: int = Field(json_schema_extra=_INT64)
    """Bytes of earlier versions and deleted keys that are not compacted yet."""

    quota_bytes: int | None = Field(default=None, json_schema_extra=_INT64)
    """The limit on bytes that is in force. Unset: there is none."""

    quota_writes_per_second: int | None = None
    """The limit on writes that is in force. Unset: there is none."""


class Adoption(Model):
    cluster: str
    """The namespace and name of the cluster for which adoptKeys was set."""

    confine_user: str | None = None
    """The confineUser with which it was set."""

    checked: bool = False
    """Whether the admission policy was in force then. If not, adoptKeys is refused."""

    used: bool = False
    """Whether the tenant has been served since. If so, it adopts no other tenant's keys, such as a
    restore can bring back."""


class TenantCondition(Condition):
    MAX_MESSAGE_CHARS = 1000

    type: str
    """Ready, Reconciling or Stalled."""


class TenantStatus(Model):
    observed_generation: int = -1
    """The generation that this status describes. -1 until the operator has seen the tenant."""

    user: str | None = None
    """The tenant's etcd user, which is the common name of its certificates. Unset: the tenant has
    no access."""

    secret_name: str | None = None
    """The Secret with ca.crt, tls.crt, tls.key, endpoints and prefix."""

    endpoints: str | None = None
    """The cluster's client URLs, separated by commas."""

    certificate_not_after: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the certificate in that Secret expires."""

    usage: Usage | None = None
    """What the prefix holds, and its limits."""

    adoption: Adoption | None = None
    """What the operator knows about spec.adoptKeys. Unset: that is false, or has not been seen."""

    conditions: list[TenantCondition] = Field(default_factory=list, json_schema_extra=BY_TYPE)
    """Ready: the Secret works, and a write would not be refused for space. Reconciling: the
    operator is at work or waits. Stalled: it needs a person."""
