"""The objects in the API server, and the machines under them."""

import functools
from dataclasses import dataclass, field

from petcd.formats.tickets import Phase, Ticket
from petcd_operator import names
from petcd_operator.crd.spec import Spec
from tests.unit.operator.scenes import NAMES
from tests.unit.operator.world.etcd import Copy

DEFAULT_CLASS, OTHER_CLASS, FIXED_SIZE_CLASS, MISSING_CLASS = "default", "other", "fixed", "missing"
_decode_ticket = functools.lru_cache(Ticket.decode)


@dataclass(eq=False)
class Node:
    """Each disk has its own."""

    # Members reach those on the same side.
    side: int = 0
    hidden_from_operator: bool = False
    # Its kubelet is out of touch and no client gets there. Its processes may be running on.
    dead: bool = False
    # Its Node object is gone too, and it never returns.
    deleted: bool = False


@dataclass(eq=False)
class Disk:
    node: Node = field(default_factory=Node)
    copy: Copy | None = None
    # The writes that restores in place have prepared beside it, by token.
    prepared: dict = field(default_factory=dict)


@dataclass(eq=False)
class Claim:
    uid: str
    storage_class: str = DEFAULT_CLASS
    size: str = "0"
    annotations: dict = field(default_factory=dict)
    # The UIDs of its owners.
    owners: frozenset = frozenset()
    # Every change that the operator asks of it is refused.
    locked: bool = False
    disk: Disk = field(default_factory=Disk)
    terminating: bool = False

    @property
    def cluster_id(self):
        return int(self.annotations.get(names.CLUSTER_ID_ANNOTATION, "0"), 16)


@dataclass(eq=False)
class Process:
    """The launcher."""

    phase: Phase = Phase.INSPECTING
    nonce: str = ""
    # When it got SIGSTOP. Its kernel goes on accepting connections.
    frozen_at_s: int | None = None
    ticket: Ticket | None = None


@dataclass(eq=False)
class Pod:
    ordinal: int
    uid: str
    image: str
    config_map: str
    # The UID of its StatefulSet, or None while it is an orphan.
    owner: str | None
    # None until it is scheduled.
    disk: Disk | None = None
    process: Process | None = None
    starts: int = 0
    ready: bool = False
    terminating: bool = False
    # Of a StatefulSet that is gone, and so not seen by the operator.
    leftover: bool = False
    version: int = 0
    annotations: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    # What the kubelet has put into its files, and whether an edit has prompted it to look again.
    mounted_ticket: Ticket | None = None
    mounted_retired: str = ""
    prompted: bool = False

    @property
    def running(self):
        """The copy that it runs a member on."""
        runs = self.process and self.process.phase == Phase.RUNNING and not self.frozen
        return self.disk.copy if runs else None

    @property
    def frozen(self):
        return self.process is not None and self.process.frozen_at_s is not None

    @property
    def ticket(self):
        text = self.annotations.get(names.TICKET_ANNOTATION)
        return _decode_ticket(text) if text else None

    @property
    def replace_requested(self):
        return names.REPLACE_ANNOTATION in self.annotations

    def is_told_retired(self, cluster_id):
        return f"{cluster_id:x}" in self.mounted_retired.split()

    def request_replacement(self):
        self.annotate({names.REPLACE_ANNOTATION: "true"})

    def annotate(self, annotations):
        self.annotations = self.annotations | annotations
        self.version += 1
        self.prompted = True


@dataclass(eq=False)
class EtcdCluster:
    uid: str
    spec: Spec
    recover_from: str = ""
    generation: int = 1
    version: int = 0
    status: dict = field(default_factory=dict)
    # The objects that it owns, as the operator wrote them, by kind and name.
    objects: dict = field(default_factory=dict)

    @property
    def cluster_id(self):
        return int(self.status.get("clusterID") or "0", 16)

    @property
    def retired(self):
        return [int(each, 16) for each in self.status.get("retiredClusterIDs", ())]

    @property
    def stateful_set(self):
        return self.child("StatefulSet")

    @property
    def pod_count(self):
        return self.stateful_set["spec"]["replicas"] if self.stateful_set else 0

    def child(self, kind, name=NAMES.cluster):
        return self.objects.get((kind, name))

    def edit(self, **fields):
        vars(self).update(fields)
        self.generation += "spec" in fields
        self.version += 1
