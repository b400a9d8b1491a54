import base64
import json
import zlib
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from petcd.config.names import FILE_KEYS
from petcd.config.sources import loader
from petcd_operator.blueprint import Blueprint, draft, extra_args
from petcd_operator.cluster.desired import children
from petcd_operator.cluster.observe.live import LiveObjects
from petcd_operator.cluster.plan.layout import Layout, layout
from petcd_operator.crd.spec import SpecRefused
from tests.unit.operator.scenes import IMAGE, NAMES, scene, spec


def blueprint(last=None, **fields):
    return draft(spec(**fields), 1, NAMES, IMAGE, last)


def pod(**fields):
    return blueprint(**fields).pod_template["spec"]


def objects(**fields):
    return children.wanted(
        blueprint(**fields), NAMES, "uid", Layout(3, 2, True), LiveObjects({}, [], [])
    )


@pytest.mark.parametrize(
    ("argument", "key", "value"),
    [
        ("quota-backend-bytes=5368709120", "quota-backend-bytes", 5368709120),
        ("--auto-compaction-retention=1000", "auto-compaction-retention", "1000"),
        ("pre-vote=false", "pre-vote", False),
        ("grpc-keepalive-interval=1m", "grpc-keepalive-interval", 60 * 10**9),
        ('log-level="debug"\r\n', "log-level", "debug"),
        ("log-outputs=stdout", "log-outputs", ["stdout"]),
    ],
)
def test_an_extra_arg_has_the_type_of_its_option(argument, key, value):
    written = yaml.safe_load(blueprint(extraArgs=[argument]).config_file)[key]
    assert (written, type(written)) == (value, type(value))


def test_the_server_reads_the_file_and_reports_what_the_operator_expects(tmp_path):
    made = blueprint(extraArgs=["auto-compaction-retention=5h", "max-txn-ops=1", "max-txn-ops=9"])
    (tmp_path / "file").write_text(made.config_file)
    config = loader.load_file(tmp_path / "file")
    assert (config.retention_s, config.max_txn_ops, config.warnings) == (5 * 3600, 9, ())
    assert made.settings == {"auto-compaction-retention": "5h0m0s", "max-txn-ops": 9}


@pytest.mark.parametrize(
    "argument",
    [
        "name=x",
        "data-dir=/x",
        "listen-client-urls=http://0.0.0.0:1",
        "listen-metrics-urls=http://0.0.0.0:1",
        "initial-advertise-peer-urls=http://x:1",
        "initial-cluster-state=new",
        "initial-cluster-token=t",
        "force-new-cluster",
        "discovery-srv=x",
        "max-learners=0",
        "peer-key-file=/k",
        "peer-cert-allowed-cn=x",
        "config-file=/c",
    ],
)
def test_the_operators_options_are_refused_by_name(argument):
    with pytest.raises(SpecRefused) as refusal:
        blueprint(extraArgs=["pre-vote", argument])
    assert str(refusal.value).startswith(f'extraArgs[1] "{argument}": the operator ')


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"extraArgs": ["quota-backend-byes=1"]}, "did you mean quota-backend-bytes"),
        ({"extraArgs": ["heartbeat-interval=500"]}, "extraArgs: --election-timeout"),
        ({"extraArgs": ["auto-compaction-retention=soon"]}, 'auto-compaction-retention "soon"'),
        ({"env": [{"name": "ETCD_LOG_LEVEL"}]}, "use extraArgs"),
        ({"env": [{"name": "POD_NAME"}]}, 'env[0] "POD_NAME"'),
        ({"podAnnotations": {"petcd.io/ticket": "x"}}, 'podAnnotations "petcd.io/ticket"'),
        ({"podLabels": {"petcd.io/cluster": "x"}}, 'podLabels "petcd.io/cluster"'),
        ({"extraVolumes": [{"name": "data"}]}, 'extraVolumes[0] "data"'),
        ({"extraVolumeMounts": [{"mountPath": "/var/lib/petcd"}]}, "uses that mountPath"),
        ({"extraVolumeMounts": [{"mountPath": "//var/lib/x/../petcd/m/"}]}, "uses that mountPath"),
        ({"extraVolumeMounts": [{"name": "x", "mountPath": "/x"}]}, "no such volume"),
        ({"clusterAPI": {"clusterName": "c", "rke2SecretName": "e-ca-tls"}}, "has two uses"),
        ({"clusterAPI": {"clusterName": "c", "rke2SecretName": "c-etcd"}}, "provider keeps a CA"),
        ({"service": {"externalHost": "a.test:2379"}}, "with no port"),
        ({"tls": {"extraSANs": ["::1", "10.0.0.1:2379"]}}, 'extraSANs[1] "10.0.0.1:2379"'),
    ],
)
def test_a_refusal_names_the_field(fields, complaint):
    with pytest.raises(SpecRefused) as refusal:
        blueprint(**fields)
    assert complaint in str(refusal.value)


def test_a_volume_under_three_quotas_gets_a_warning():
    quota = ["quota-backend-bytes=5368709120"]
    assert [why for why, _ in extra_args.cautions(spec(extraArgs=quota))] == ["VolumeTooSmall"]
    assert not extra_args.cautions(spec(extraArgs=quota, storage={"size": "16Gi"}))
    assert not extra_args.cautions(spec())


def test_other_templates_arrive_with_an_edit_and_not_with_scaling():
    older = blueprint().model_copy(update={"pod_template": {"from": "an older release"}})
    older = Blueprint.decode(older.encode())
    scaled = blueprint(older, replicas=5, paused=True, deletionProtection=True)
    assert (scaled.pod_template, scaled.spec.replicas) == (older.pod_template, 5)
    assert "spec" in blueprint(older, podLabels={"a": "b"}).pod_template


def test_no_extra_arg_can_replace_a_tls_section_of_the_file():
    nested = [name.flag for key, name in FILE_KEYS.items() if "-transport-security." in key]
    assert len(nested) > 10
    for flag in nested:
        with pytest.raises(SpecRefused, match=r"the operator manages TLS|etcd removed it"):
            blueprint(extraArgs=[f"{flag}=true"])


def test_a_stored_blueprint_has_no_null_that_an_earlier_release_would_refuse():
    made = blueprint(restore={"backupName": "b"}, resources={"limits": None})
    stored = json.loads(zlib.decompress(base64.b64decode(made.encode().removeprefix("1:"))))
    assert "bumpRevision" not in stored["spec"]["restore"]
    assert Blueprint.decode(made.encode()) == made


def test_a_newer_blueprint_is_refused():
    with pytest.raises(ValueError, match="has format '4'"):
        Blueprint.decode("4:AAAA")


def test_the_config_file_gives_clients_and_peers_their_certificates():
    made = draft(spec(tls={}), 1, replace(NAMES, secure=True), IMAGE, None)
    written = yaml.safe_load(made.config_file)
    assert written["client-transport-security"]["cert-file"] == "/etc/petcd/tls/server/tls.crt"
    assert written["peer-transport-security"]["cert-file"] == "/etc/petcd/tls/peer/tls.crt"


def test_only_the_content_of_the_config_file_names_its_config_map():
    one = blueprint(extraArgs=["pre-vote=false", "max-txn-ops=9"])
    assert one.config_map == blueprint(extraArgs=["--max-txn-ops=9", "pre-vote=0"]).config_map
    assert one.config_map != blueprint().config_map


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.text() | st.sampled_from(["no", "1e3", "{{ 1 }}", "a\nb: c", "\x85\u2028\x7f😀", "~"]))
def test_a_users_text_stays_text(text):
    rendered = objects(podAnnotations={"a": text}, service={"annotations": {"a": text}})
    template = rendered["StatefulSet", "e"]["spec"]["template"]
    assert template["metadata"]["annotations"]["a"] == text
    assert rendered["Service", "e"]["metadata"]["annotations"]["a"] == text


def test_liveness_follows_the_spec():
    probe = pod(liveness={"periodSeconds": 7})["containers"][0]["livenessProbe"]
    assert (probe["tcpSocket"], probe["periodSeconds"]) == ({"port": 2379}, 7)
    off = pod(liveness={"enabled": False})["containers"][0]
    assert [key for key in off if key.endswith("Probe")] == ["readinessProbe"]


def test_a_deleted_pod_outlasts_the_sync_period_of_kube_proxy():
    program, seconds = pod()["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert program == "sleep"
    assert 2 <= int(seconds) <= pod()["terminationGracePeriodSeconds"] / 3


def test_members_prefer_separate_nodes_and_zones_unless_told_otherwise():
    affinity = pod(affinity={"nodeAffinity": {"x": 1}})["affinity"]
    terms = affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    keys = [term["podAffinityTerm"]["topologyKey"] for term in terms]
    assert keys == ["kubernetes.io/hostname", "topology.kubernetes.io/zone"]
    assert affinity["nodeAffinity"] == {"x": 1}
    assert pod(affinity={"podAntiAffinity": {}})["affinity"] == {"podAntiAffinity": {}}


def test_pod_settings_pass_through():
    fields = {
        "priorityClassName": "high",
        "imagePullSecrets": [{"name": "s"}],
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"a": "true"},
    }
    rendered = pod(**fields, podSecurityContext={}, topologySpreadConstraints=[{"maxSkew": 1}])
    assert {key: rendered[key] for key in fields} == fields
    assert rendered["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}
    lasting = {"key": "petcd.io/extra-member", "operator": "DoesNotExist"}
    own = {"matchLabels": NAMES.selector, "matchExpressions": [lasting]}
    assert rendered["topologySpreadConstraints"] == [{"maxSkew": 1, "labelSelector": own}]


def test_the_stateful_set_decides_nothing():
    rendered = objects(storage={"storageClassName": ""})["StatefulSet", "e"]["spec"]
    assert rendered["podManagementPolicy"] == "Parallel"
    assert rendered["updateStrategy"] == {"type": "OnDelete"}
    assert set(rendered["persistentVolumeClaimRetentionPolicy"].values()) == {"Retain"}
    assert rendered["volumeClaimTemplates"][0]["spec"]["storageClassName"] == ""


def test_a_drain_may_take_an_unready_pod_only_if_its_data_stays():
    def policy(**storage):
        accepted = blueprint(storage=storage)
        rendered = children.wanted(
            accepted, NAMES, "uid", layout(accepted.spec, scene(3)), LiveObjects({}, [], [])
        )
        return rendered["PodDisruptionBudget", "e"]["spec"]

    assert policy()["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
    assert policy(ephemeral=True)["unhealthyPodEvictionPolicy"] == "IfHealthyBudget"


def test_members_must_report_enable_v2():
    assert extra_args.check(["enable-v2"]).settings == {"enable-v2": True}


def test_a_member_cannot_be_made_a_proxy():
    assert extra_args.check(["proxy=off", "proxy-read-timeout=5", "enable-v2=false"]).settings == {}
    with pytest.raises(SpecRefused, match="proxy=on would start no member"):
        extra_args.check(["proxy=on"])
