import contextlib
import secrets

import pytest

from tests.e2e.operator.cluster import Cluster
from tests.e2e.operator.tools import CRD, ROOT, CommandFailed, Namespace, run, setting, until


class Operator:
    def __init__(self, namespace):
        self.namespace = namespace

    def install(self, **values):
        repository, _, tag = setting("E2E_IMAGE").rpartition(":")
        self.namespace.helm(
            *("upgrade", "--install", "petcd-operator", ROOT / "charts/petcd-operator", "--wait"),
            values={"image": {"repository": repository, "tag": tag}, **values},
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
        commands = [("get", "etcdclusters,pods,pvc", "--output=wide")]
        commands += [("get", "events", "--sort-by=.lastTimestamp")]
        commands += [("logs", p["metadata"]["name"], "--tail=40") for p in namespace.items("pods")]
        for command in commands:
            with contextlib.suppress(CommandFailed):
                tail = namespace.kubectl(*command).splitlines()[-40:]
                report.sections.append((f"{namespace.name}: {' '.join(command)}", "\n".join(tail)))
    return report


@pytest.fixture(scope="module")
def no_crd():
    """The tests delete the CRD, which deletes every EtcdCluster, so it must be their own."""
    if run("kubectl", "get", CRD, "--ignore-not-found"):
        pytest.exit(f"this cluster already has {CRD}; use one without the operator", returncode=2)
    yield
    run("kubectl", "delete", CRD, "--ignore-not-found")


@pytest.fixture(scope="module")
def operator(no_crd):
    """From its chart, in a pod, under its own RBAC."""
    with restricted_namespace() as namespace:
        operator = Operator(namespace)
        try:
            operator.install()
            yield operator
            log = operator.log()
        finally:
            namespace.helm("uninstall", "petcd-operator", "--ignore-not-found", "--wait")
    assert "Traceback" not in log
    assert "is forbidden: User" not in log


@pytest.fixture
def namespace(operator):
    with restricted_namespace() as namespace:
        yield namespace
        namespace.kubectl("delete", "etcdclusters", "--all")


@pytest.fixture
def cluster(namespace):
    """Not created yet."""
    return Cluster(namespace)
