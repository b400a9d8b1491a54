import contextlib
import os
import secrets

import pytest

from tests.e2e.operator import node
from tests.e2e.operator.cluster import Cluster
from tests.e2e.operator.tools import ROOT, CommandFailed, Namespace, run, setting, until
from tests.harness.pki import Authority
from tests.harness.seaweed import Seaweed


class Operator:
    def __init__(self, namespace, **values):
        self.namespace = namespace
        self._values = values

    def install(self, **values):
        repository, _, tag = setting("E2E_IMAGE").rpartition(":")
        image = {"repository": repository, "tag": tag}
        self.namespace.helm(
            *("upgrade", "--install", "petcd-operator", ROOT / "charts/petcd-operator", "--wait"),
            values={"image": image, **self._values, **values},
        )

    def log(self):
        return self.namespace.kubectl("logs", "deployment/petcd-operator")

    @contextlib.contextmanager
    def stopped(self):
        self.namespace.kubectl("scale", "deployment/petcd-operator", "--replicas=0")
        try:
            until(lambda: not self.namespace.items("pods"))
            yield
        finally:
            self.namespace.kubectl("scale", "deployment/petcd-operator", "--replicas=1")
            self.namespace.kubectl("rollout", "status", "deployment/petcd-operator")


_namespaces = []


@contextlib.contextmanager
def restricted_namespace():
    namespace = Namespace(f"petcd-e2e-{secrets.token_hex(3)}")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": namespace.name, "labels": labels}
    namespace.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    until(lambda: namespace.get("serviceaccount/default"))
    _namespaces.append(namespace)
    try:
        yield namespace
    finally:
        _namespaces.remove(namespace)
        run("kubectl", "delete", "namespace", namespace.name, "--wait=false")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure comes with what the person on call would look at."""
    report = yield
    for namespace in _namespaces if report.failed else ():
        kinds = "etcdclusters,etcdbackups,etcdrestores,etcdtenants,pods,pvc"
        commands = [("get", kinds, "--output=wide")]
        commands += [("get", "events", "--sort-by=.lastTimestamp")]
        commands += [("logs", p["metadata"]["name"], "--tail=40") for p in namespace.items("pods")]
        for command in commands:
            with contextlib.suppress(CommandFailed):
                tail = namespace.kubectl(*command).splitlines()[-40:]
                report.sections.append((f"{namespace.name}: {' '.join(command)}", "\n".join(tail)))
    return report


def pytest_collection_modifyitems(config, items):
    if os.environ.get("E2E_FOREIGN"):
        staged = [item for item in items if item.get_closest_marker("testbed")]
        config.hook.pytest_deselected(items=staged)
        items[:] = [item for item in items if item not in staged]


@contextlib.contextmanager
def managed_namespace(**values):
    """With an operator of its own: from the chart, in one pod, under its own RBAC."""
    with restricted_namespace() as home, restricted_namespace() as namespace:
        own = {"watchNamespaces": [namespace.name], "crds": {"install": False}, "replicas": 1}
        operator = namespace.operator = Operator(home, **own | values)
        operator.install()
        yield namespace
        log = operator.log()
    for sign in ("Traceback", "is forbidden: User", "PRIVATE KEY"):
        assert sign not in log, log[-4000:]


@pytest.fixture
def namespace():
    with managed_namespace() as namespace:
        yield namespace


@pytest.fixture
def operator(namespace):
    return namespace.operator


@pytest.fixture
def cluster(namespace):
    """Not created yet."""
    return Cluster(namespace)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    pki = Authority(tmp_path_factory.mktemp("pki"))
    with Seaweed(
        tmp_path_factory.mktemp("s3"), node.ADDRESS, pki.issue("s3", [node.ADDRESS])
    ) as seaweed:
        seaweed.ca = pki.cert.read_text()
        yield seaweed.wait_ready()
