"""The operator's two workers for tenants, between a real member and a Kubernetes in memory."""

import asyncio
import copy
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

from petcd.api import tenants
from petcd.client.transport.connection import Connection
from petcd_operator.kube.client import KubeError
from petcd_operator.tenant.decisions import Decisions
from petcd_operator.tenant.reconcile import TenantReconciler
from petcd_operator.tenant.roster import Roster
from petcd_operator.tls.secret import Secret
from tests.harness.pki import Credentials
from tests.unit.operator.backup.kube import FakeKube, merge

HOME = "store"
_MAX_PASSES = 10_000


class Namespace(FakeKube):
    def __init__(self, operator, name):
        super().__init__()
        self._operator, self.namespace = operator, name
        self.has_broken_webhook = False
        self.cache = SimpleNamespace(is_watched=lambda it: it not in operator.unwatched)

    async def list_watched(self, kind):
        self._operator.lists += kind == "EtcdTenant"
        spaces = (
            it for name, it in self._operator.namespaces.items() if self.cache.is_watched(name)
        )
        return copy.deepcopy([body for each in spaces for body in each.all(kind)])

    async def patch(self, kind, name, patch, *sub):
        written = await super().patch(kind, name, patch, *sub)
        if "deletionTimestamp" in written["metadata"] and not written["metadata"]["finalizers"]:
            del self.objects[kind, name]
        if kind == "EtcdTenant":
            self._operator.due.append((TenantReconciler, self.namespace, name))
        return written

    async def dry_run_patch(self, *_, **__):
        if self.has_broken_webhook:
            raise KubeError(500, "failed calling webhook")
        if self._operator.has_policy:
            raise KubeError(403, "denied request: the rights of tenants are enforced here")


class Operator:
    """It runs a pass only where the real one would be woken, or where `look` says so."""

    def __init__(self, member, pki, directory):
        self.namespaces, self.unwatched, self.has_policy = {}, set(), True
        self.lists = 0
        self._directory = directory
        home = self.namespace(HOME)
        ca, root = pki.cert.read_bytes(), member.tls
        own = {"ca.crt": ca, "tls.crt": root.cert.read_bytes(), "tls.key": root.key.read_bytes()}
        home.put("Secret", "e-client-tls", data=Secret(own).encode())
        home.put(
            "Secret", "e-ca-tls", data=Secret({"tls.crt": ca, "tls.key": pki.key_pem}).encode()
        )
        labelled = {"labels": {"petcd.io/cluster": "e"}}
        home.put("Pod", "e-0", metadata=labelled, status={"podIP": "127.0.0.1"})
        status = {"ready": True, "leader": "e-0", "endpoints": "https://e.store.svc:2379"}
        home.put("EtcdCluster", "e", spec={"auth": {"enabled": True}}, status=status)
        self.restart()
        self.move_to(member)

    def restart(self):
        self._workers = {}
        self._decisions = Decisions(
            lambda ref: self.due.append((Roster, *ref)),
            lambda ref: self.due.append((TenantReconciler, *ref)),
        )
        self.due = [
            (worker, space.namespace, body["metadata"]["name"])
            for worker, kind in ((Roster, "EtcdCluster"), (TenantReconciler, "EtcdTenant"))
            for space in self.namespaces.values()
            for body in space.all(kind)
            if space.namespace not in self.unwatched
        ]

    def move_to(self, member):
        self.member = member
        self.edit_cluster(status={"clusterID": f"{member.client.status().header.cluster_id:x}"})

    def connect(self, _, timeout_s, tls):
        tls = replace(tls, server_name=None)
        return Connection(self.member.client_url, timeout_s=timeout_s, tls=tls)

    def namespace(self, name):
        return self.namespaces.setdefault(name, Namespace(self, name))

    def edit_cluster(self, **patch):
        merge(self.namespace(HOME).objects["EtcdCluster", "e"], patch)
        self.due.append((Roster, HOME, "e"))

    def add(self, name, prefix, namespace=HOME, **spec):
        created = datetime.now(UTC).isoformat(timespec="microseconds")
        metadata = {"namespace": namespace, "uid": str(uuid.uuid4()), "creationTimestamp": created}
        spec = {"clusterName": "e", "clusterNamespace": HOME, "prefix": prefix} | spec
        body = self.namespace(namespace).put("EtcdTenant", name, metadata=metadata, spec=spec)
        return Tenant(self, body).changed()

    def look(self):
        """As when the roster's pause is over."""
        self.due.append((Roster, HOME, "e"))
        self.settle()

    def run_roster_once(self):
        asyncio.run(self._worker(Roster, HOME, "e").run_pass())

    def settle(self):
        asyncio.run(self._settle())

    async def _settle(self):
        for _ in range(_MAX_PASSES):
            if not self.due:
                return
            key = self.due[0]
            self.due = [each for each in self.due if each != key]
            pause_s = await self._worker(*key).run_pass()
            if pause_s is None:
                del self._workers[key]
            elif pause_s == 0:
                self.due.append(key)
        raise AssertionError(f"it never settles: {self.due[:5]}")

    def _worker(self, kind, namespace, name):
        given = (self, self._decisions) if kind is Roster else (self._decisions,)
        made = kind(*given, self.namespace(namespace), name)
        return self._workers.setdefault((kind, namespace, name), made)

    def client_from(self, secret):
        folder = self._directory / uuid.uuid4().hex
        folder.mkdir()
        for name, content in secret.items():
            (folder / name).write_bytes(content)
        files = Credentials(folder / "ca.crt", folder / "tls.crt", folder / "tls.key")
        client = self.member.connect(tls=files)
        client.files = files
        return client


class Tenant:
    def __init__(self, operator, body):
        self._operator, self.body = operator, body
        self.name = body["metadata"]["name"]
        self.space = operator.namespace(body["metadata"]["namespace"])
        self.user = tenants.MANAGED_USER_PREFIX + body["metadata"]["uid"]

    def changed(self):
        self._operator.due.append((TenantReconciler, self.space.namespace, self.name))
        return self

    def edit(self, **spec):
        merge(self.body["spec"], spec)
        self.body["metadata"]["generation"] += 1
        return self.changed()

    def adopt_again(self):
        assert "adoption" not in self.edit(adoptKeys=False, confineUser=None).status
        return self.edit(adoptKeys=True)

    def delete(self):
        if self.body["metadata"].get("finalizers"):
            self.body["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
        else:
            del self.space.objects["EtcdTenant", self.name]
        self.changed()._operator.settle()

    @property
    def exists(self):
        return self.space.objects.get(("EtcdTenant", self.name)) is self.body

    @property
    def status(self):
        self._operator.settle()
        return self.body["status"]

    @property
    def reason(self):
        return self.status["conditions"][0]["reason"]

    @property
    def message(self):
        return self.status["conditions"][0]["message"]

    def secret(self, name=None):
        self._operator.settle()
        body = self.space.objects.get(("Secret", name or f"{self.name}-etcd-tenant"))
        return body and dict(Secret.decode(body).files)

    def client(self):
        assert self.reason == "Serving", self.message
        return self._operator.client_from(self.secret())
