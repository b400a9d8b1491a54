"""The charts' optional parts, held against the pods and the metrics of a real install."""

import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.operator.conftest import restricted_namespace
from tests.e2e.operator.test_tenants import Tenant
from tests.e2e.operator.tools import ROOT, CommandFailed, Namespace, run, until
from tests.harness.ports import Port
from tests.harness.waiting import eventually
from tests.integration.packaging import argocd
from tests.integration.packaging.monitoring import DASHBOARD, PROMETHEUS, RULES, panel_queries

OPERATOR_CHART, CLUSTER_CHART = (ROOT / f"charts/petcd-{it}" for it in ("operator", "cluster"))
PAGE = (ROOT / "docs/kubernetes/monitoring.md").read_text()
MONITORING, POLICY = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL))


def render(chart, values, *flags, namespace="home"):
    """By kind."""
    text = Namespace(namespace).helm("template", "petcd-operator", chart, *flags, values=values)
    found = {}
    for body in filter(None, yaml.safe_load_all(text)):
        found.setdefault(body["kind"], []).append(body)
    return found


def selected(namespace, selector):
    """The pods that the API server finds for a label selector."""
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    terms += [{"Exists": it["key"]}[it["operator"]] for it in selector.get("matchExpressions", ())]
    return Namespace(namespace).items("pods", f"--selector={','.join(terms)}")


def port_named(name, pod):
    ports = pod["spec"]["containers"][0]["ports"]
    return next(port["containerPort"] for port in ports if port["name"] == name)


def monitors_of(namespace):
    """The operator's PodMonitor and the members', each with the namespace that it looks in."""
    home = namespace.operator.namespace.name
    values = MONITORING | {"watchNamespaces": [namespace.name]}
    for monitor in render(OPERATOR_CHART, values, namespace=home)["PodMonitor"]:
        (where,) = monitor["spec"].get("namespaceSelector", {"matchNames": [home]})["matchNames"]
        yield where, monitor["spec"]


def scrape(where, monitor):
    (pod,) = selected(where, monitor["selector"])
    port = port_named(monitor["podMetricsEndpoints"][0]["port"], pod)
    path = f"/api/v1/namespaces/{where}/pods/{pod['metadata']['name']}:{port}/proxy/metrics"
    families = text_string_to_metric_families(run("kubectl", "get", "--raw", path))
    return [sample for family in families for sample in family.samples]


def total(samples, name, **labels):
    return sum(
        it.value for it in samples if it.name == name and labels.items() <= it.labels.items()
    )


def admitted(policy, pod):
    """The ports that the policy opens to a pod."""
    home, ports = policy["metadata"]["namespace"], set()
    for rule in policy["spec"].get("ingress", ()):
        for peer in rule["from"]:
            labels = peer.get("namespaceSelector", {}).get("matchLabels", {})
            where = labels.get("kubernetes.io/metadata.name", home)
            pods = [] if "ipBlock" in peer else selected(where, peer.get("podSelector", {}))
            if pod["metadata"]["uid"] in (it["metadata"]["uid"] for it in pods):
                ports |= {it["port"] for it in rule["ports"]}
    return ports


def test_a_cluster_from_the_chart_is_seen_from_creation_to_deletion(namespace, cluster):
    home = namespace.operator.namespace
    policy = POLICY["networkPolicy"] | {"operatorNamespace": home.name}
    namespace.helm("install", "e", CLUSTER_CHART, values={"replicas": 1, "networkPolicy": policy})
    status = cluster.settle().status()
    assert status["endpoints"].startswith("https://")
    assert argocd.health(namespace.get(cluster.ref)) == ("Healthy", "Serving: 1 of 1 voters serve")

    policy = namespace.get("networkpolicy/e")
    (member,) = selected(namespace.name, policy["spec"]["podSelector"])
    (operator,) = home.items("pods")
    client, peer, metrics = (port_named(it, member) for it in ("client", "peer", "metrics"))
    assert admitted(policy, member) == {client, peer}
    assert admitted(policy, operator) == {client, metrics}

    of_operator, of_members = monitors_of(namespace)
    assert total(scrape(*of_members), "etcd_server_has_leader") == 1
    ours = {"namespace": namespace.name, "etcd_cluster": "e"}
    samples = scrape(*of_operator)
    assert total(samples, "petcd_cluster_condition", type="Ready", status="True", **ours) == 1
    assert total(samples, "petcd_cluster_ready_members", **ours) == 1
    assert total(samples, "petcd_operator_steps_total", reason="Bootstrap", result="ok") == 1
    assert total(samples, "petcd_operator_passes_total", kind="EtcdCluster", result="ok") > 0
    assert total(samples, "petcd_operator_api_requests_total", method="PATCH", code="200") > 0
    secrets = {it.labels["secret"] for it in samples if "secret" in it.labels}
    assert secrets == {f"e-{part}-tls" for part in ("ca", "server", "peer", "client")}

    namespace.helm("uninstall", "e")
    until(lambda: not any("etcd_cluster" in it.labels for it in scrape(*of_operator)))


def test_the_operators_chart_carries_the_rules_and_the_dashboard():
    found = render(OPERATOR_CHART, MONITORING | {"networkPolicy": {"enabled": True}})
    (shipped,) = found["PrometheusRule"]
    rules = {it["alert"]: it for group in shipped["spec"]["groups"] for it in group["rules"]}
    assert rules.keys() == RULES.keys() - set(MONITORING["alerts"]["disabled"])
    for name, rule in rules.items():
        link = f"{MONITORING['alerts']['docsURL']}/kubernetes/monitoring.md#{name.lower()}"
        annotations = RULES[name]["annotations"] | {"runbook_url": link}
        assert rule == RULES[name] | {"annotations": annotations}
    assert json.loads(found["ConfigMap"][0]["data"]["petcd.json"]) == DASHBOARD
    assert "ingress" not in found["NetworkPolicy"][0]["spec"]


def test_an_empty_list_of_clients_admits_nobody():
    values = {"networkPolicy": {"enabled": True, "operatorNamespace": "home", "clients": []}}
    (policy,) = render(CLUSTER_CHART, values)["NetworkPolicy"]
    assert all(rule["from"] for rule in policy["spec"]["ingress"])


@pytest.mark.parametrize(
    ("chart", "values", "message"),
    [
        (OPERATOR_CHART, {"alerts": {"enabled": True, "disabled": ["X"]}}, 'no alert "X"'),
        (CLUSTER_CHART, {"networkPolicy": {"enabled": True}}, "networkPolicy.operatorNamespace"),
        (CLUSTER_CHART, {"networkPolicy": {"client": []}}, "'client' not allowed"),
    ],
)
def test_a_bad_value_is_refused_by_name(chart, values, message):
    with pytest.raises(CommandFailed, match=message):
        render(chart, values)


@pytest.mark.parametrize(("kubernetes", "count"), [("1.29.9", 4), ("1.30.0-eks-1", 10)])
def test_the_crds_and_the_policies_are_kept_where_kubernetes_knows_them(kubernetes, count):
    flags = (f"--kube-version={kubernetes}", "-s", "templates/crd.yaml")
    found = render(OPERATOR_CHART, {"rbac": {"create": False}}, *flags)
    notes = [body["metadata"]["annotations"] for bodies in found.values() for body in bodies]
    assert [it["helm.sh/resource-policy"] for it in notes] == ["keep"] * count


def test_a_namespaces_owner_can_install_an_operator_and_patch_argo_cd():
    with restricted_namespace() as namespace:
        namespace.kubectl("create", "rolebinding", "a", "--clusterrole=cluster-admin", "--user=a")
        scrapers = POLICY["networkPolicy"]["scrapers"]
        values = {
            "image": {"pullPolicy": "Never"},
            "crds": {"install": False},
            "watchNamespaces": [namespace.name],
            "dashboard": {"enabled": True},
            "networkPolicy": {"enabled": True, "scrapers": scrapers},
        }
        namespace.helm(
            "install", "petcd-operator", OPERATOR_CHART, "--kube-as-user=a", values=values
        )
        policy = namespace.get("networkpolicy/petcd-operator")["spec"]
        until(lambda: len(selected(namespace.name, policy["podSelector"])) == 2)
        for pod in selected(namespace.name, policy["podSelector"]):
            assert policy["ingress"][0]["ports"][0]["port"] == port_named("metrics", pod)

        namespace.kubectl("create", "configmap", "argocd-cm")
        namespace.kubectl("patch", "configmap", "argocd-cm", "--patch-file", argocd.PATCH)
        patched = namespace.get("configmap/argocd-cm")["data"]
        assert patched == yaml.safe_load(argocd.PATCH.read_text())["data"]


def scrape_config(where, monitor):
    """A PodMonitor with its pods looked up now: Debian's Prometheus cannot discover them."""
    (endpoint,) = monitor["podMetricsEndpoints"]

    def target(pod):
        name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
        found = {f"label_{re.sub('[^a-zA-Z0-9]', '_', key)}": it for key, it in labels.items()}
        meta = {f"__meta_kubernetes_pod_{key}": it for key, it in {"name": name, **found}.items()}
        address = f"{pod['status']['podIP']}:{port_named(endpoint['port'], pod)}"
        return {"targets": [address], "labels": {"namespace": where, "pod": name, **meta}}

    return {
        "job_name": where,
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": [target(pod) for pod in selected(where, monitor["selector"])],
        "relabel_configs": [
            {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in rule.items()}
            for rule in endpoint["relabelings"]
        ],
    }


@pytest.fixture
def backed_up_trio(namespace, cluster):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    namespace.apply({**kind, "metadata": {"name": "backups"}, "spec": claim})
    backup = {"schedule": "0 0 1 1 *", "destination": {"volume": {"claimName": "backups"}}}
    cluster.create(backup=backup, auth={"enabled": True}).settle()
    Tenant(namespace, "a").create(quota={"bytes": "1Mi"}).wait_for("Serving")
    cluster.wait_for("BackedUp", "BackupVerified")
    return cluster


@pytest.fixture
def ask_prometheus(backed_up_trio, tmp_path):
    jobs = [scrape_config(*monitor) for monitor in monitors_of(backed_up_trio.namespace)]
    config = tmp_path / "prometheus.yaml"
    config.write_text(yaml.dump({"global": {"scrape_interval": "2s"}, "scrape_configs": jobs}))
    port = Port()
    flags = [f"--config.file={config}", f"--web.listen-address={port.url.partition('//')[2]}"]

    def ask(query):
        url = f"{port.url}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]["result"]

    with subprocess.Popen([PROMETHEUS, *flags, f"--storage.tsdb.path={tmp_path}/data"]) as process:
        try:
            eventually(lambda: ask("1"), despite=OSError)
            yield ask
        finally:
            process.kill()
            port.release()


@pytest.mark.soak
@pytest.mark.testbed
def test_prometheus_fills_every_panel_and_finds_only_a_shared_node(backed_up_trio, ask_prometheus):
    namespace = backed_up_trio.namespace
    until(lambda: len(ask_prometheus("sum_over_time(up[1m]) >= 8")) == 4)
    empty = [title for title, it in panel_queries(namespace.name, "e") if not ask_prometheus(it)]
    assert empty == ["Standby's state", "Standby's lag", "Standby's lag in revisions"]
    # A slow disk is the machine's fault, and is not wrong to report.
    sound = (name for name in RULES if name != "PetcdSlowDisk")
    firing = [name for name in sound if ask_prometheus(RULES[name]["expr"])]
    # All three members run on the test bed's first node.
    assert firing == ["PetcdClusterSharedNode"]
    assert {argocd.health(it)[0] for it in namespace.items("etcdbackups")} == {"Healthy"}
