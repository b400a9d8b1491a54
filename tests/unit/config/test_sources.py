import re
from pathlib import Path

import pytest

from petcd.config import ConfigError, names
from petcd.config.settings import Config
from petcd.config.sources import file, flags
from petcd.config.sources.loader import load
from petcd.config.sources.resolve import resolve
from petcd.config.urls import Url

FILES = Path(__file__).parent / "files"


def test_flags_follow_gos_syntax():
    config = load(["-name", "a", "--name=-b=c", "--pre-vote=F", "-max-txn-ops", "7", "--"], {})
    assert (config.name, config.pre_vote, config.max_txn_ops) == ("-b=c", False, 7)


def test_help_and_version_are_seen_before_any_check():
    assert flags.parse(["--name=a", "-h", "--nonsense"]).wants_help
    assert flags.parse(["--cert-file=x", "--version"]).wants_version
    assert not flags.parse(["--name", "--version"]).wants_version


@pytest.mark.parametrize(
    ("line", "exit_code", "message"),
    [
        ("--nam=a", 2, "flag provided but not defined: -nam; did you mean name?"),
        ("--proxy=rw", 1, "use one of off, on, readonly"),
        ("--proxy=on --force-new-cluster", 1, "--force-new-cluster is for a member"),
        ("--proxy=on --client-cert-auth", 1, "would keep nobody out"),
        ("--experimental-enable-v2v3=/v2", 1, "use enable-v2"),
        ("--log-package-levels=raft=DEBUG", 1, "use log-level"),
        ("--feature-gates=AllAlpha=true", 1, "AllAlpha cannot have that value"),
        ("--log-output=stdout --log-outputs=stderr", 1, "please use --log-outputs only"),
        ("--config=etcd.yaml", 1, "did you mean --config-file?"),
        ("--initial-cluster-state=", 1, "undefined initial-cluster-state"),
        ("--client-cert-auth=", 2, "expected true or false"),
        ("--name", 2, "flag needs an argument: -name"),
        ("---name=a", 2, "bad flag syntax: ---name=a"),
        ("--heartbeat-interval=100ms", 2, "expected a whole number of milliseconds"),
        ("--quota-backend-bytes=8Gi", 2, 'invalid value "8Gi" for flag -quota-backend-bytes'),
        ("--snapshot-count=-1", 2, "from 0 to"),
        ("--pre-vote=yes", 2, "expected true or false"),
        ("--listen-peer-urls=", 2, "expected at least one URL"),
        ("--config-file=absent --max-txn-ops=x", 2, "for flag -max-txn-ops"),
        ("--pre-vote false", 1, '"false" is not a valid flag; a boolean takes its value as'),
        ("-- x", 1, '"x" is not a valid flag'),
        ("--config-file=absent", 1, "config file absent: cannot read it: No such file"),
        ("--initial-cluster=http://a:1", 1, 'expected name=URL, not "http://a:1"'),
        ("--initial-cluster-state=old", 1, 'unexpected clusterState "old"'),
        ("--auto-compaction-mode=daily", 1, 'unknown auto-compaction-mode "daily"'),
        ("--auto-compaction-retention=1d", 1, "error parsing CompactionRetention"),
        ("--listen-client-urls=http://[::]:1", 1, "--advertise-client-urls is required when"),
        ('--log-rotation-config-json={"maxsiz":1}', 1, 'key "maxsiz"; did you mean maxsize?'),
        ('--log-rotation-config-json={"maxsize":"1"}', 1, 'a whole number for maxsize, not "1"'),
        ("--log-rotation-config-json=100", 1, "expected an object"),
        ("--listen-metrics-urls=http://localhost:2379", 1, "give each its own port"),
        ("--feature-gates=LeaseCheckpoint", 1, "expected LeaseCheckpoint=true or false"),
        ("--feature-gates=LeaseCheckpoin=true", 1, "did you mean LeaseCheckpoint?"),
        (
            "--compaction-batch-limit=1 --experimental-compaction-batch-limit=1",
            1,
            "cannot set --experimental-compaction-batch-limit and --compaction-batch-limit at the "
            "same time, please use --compaction-batch-limit only",
        ),
        (
            "--experimental-initial-corrupt-check=0 --feature-gates=InitialCorruptCheck=0",
            1,
            "cannot specify both flags: --experimental-initial-corrupt-check and --feature-gates=",
        ),
    ],
)
def test_a_bad_command_line_is_refused(line, exit_code, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as caught:
        load(line.split(), {})
    assert caught.value.exit_code == exit_code


def test_data_dir_and_cluster_follow_the_name():
    config = load(["--name=a", "--data-dir=", "--initial-advertise-peer-urls=http://h:1"], {})
    assert config.data_dir == Path("a.etcd")
    assert config.initial_cluster == {"a": (Url("http", "h", 1),)}


def test_a_member_on_every_address_advertises_its_own():
    given = file.from_mapping(
        {
            "listen-peer-urls": "http://0.0.0.0:1",
            "listen-client-urls": "http://0.0.0.0:2",
            "advertise-client-urls": "http://told:2",
        }
    )
    config = resolve(given, lambda: "10.1.2.3")
    assert config.initial_cluster == {"default": (Url("http", "10.1.2.3", 1),)}
    assert config.advertise_client_urls == (Url("http", "told", 2),)


@pytest.mark.parametrize(
    ("mode", "text", "seconds", "revisions"),
    [("periodic", "5", 18000, 0), ("periodic", "30m", 1800, 0), ("revision", "1000", 0, 1000)],
)
def test_retention_is_read_by_mode(mode, text, seconds, revisions):
    config = load([f"--auto-compaction-mode={mode}", f"--auto-compaction-retention={text}"], {})
    assert (config.retention_s, config.retention_revisions) == (seconds, revisions)


def test_a_negative_quota_is_none():
    assert load(["--quota-backend-bytes=-1"], {}).quota_bytes is None


def test_an_old_name_sets_the_new_option():
    config = load(["--experimental-watch-progress-notify-interval=1ms"], {})
    assert config.watch_progress_notify_interval_s == 0.1
    assert config.warnings == (
        "--experimental-watch-progress-notify-interval is an old name; "
        "use watch-progress-notify-interval",
        "--experimental-watch-progress-notify-interval is raised to its least value, 100ms",
    )


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("--quota-backend-bytes=9000000000", "exceeds the recommended maximum"),
        ("--max-request-bytes=11000000", "exceeds the recommended maximum"),
        ("--auto-compaction-mode=revision --auto-compaction-retention=5h", "counts as 18"),
        ("--peer-heartbeat-interval=5", "is ignored"),
        ("-vv", "is ignored"),
    ],
)
def test_the_unwise_is_taken_with_a_warning(line, warning):
    (only,) = load(line.split(), {}).warnings
    assert warning in only


def test_variables_lose_their_quotes_and_line_ends():
    config = load(["--max-txn-ops=3"], {"ETCD_NAME": '"a b"\r', "ETCD_MAX_TXN_OPS": ""})
    assert (config.name, config.max_txn_ops) == ("a b", 3)


def test_a_flag_and_its_variable_conflict_unless_equal():
    assert load(["--name=b"], {"ETCD_NAME": "b"}).name == "b"
    with pytest.raises(ConfigError, match=r"conflicting environment variable .* unset ETCD_NAME"):
        load(["--name=a"], {"ETCD_NAME": "b"})


def test_a_bad_variable_is_named():
    with pytest.raises(ConfigError, match='invalid value "x" for ETCD_MAX_TXN_OPS') as caught:
        load([], {"ETCD_MAX_TXN_OPS": "x"})
    assert caught.value.exit_code == 1


@pytest.mark.parametrize(
    ("line", "effect"),
    [
        ("--enable-v2=false --proxy=off --proxy-read-timeout=0 --experimental-enable-v2v3=", {}),
        ("--logger=capnslog --log-level=INFO --debug=false --log-package-levels=*=INFO", {}),
        ("--log-level= --metrics= --tls-min-version= --auto-compaction-mode= --auth-token=", {}),
        ("--advertise-client-urls= --log-rotation-config-json= --log-output=default", {}),
        ("--enable-v2", {"enable_v2": True, "quota_compaction": True}),
        ("--enable-v2 --proxy=on", {"enable_v2": True, "proxy": "on"}),
        ("--enable-v2 --quota-compaction=false", {"enable_v2": True}),
        (
            "--enable-v2 --auto-compaction-retention=1",
            {"enable_v2": True, "auto_compaction_retention": "1"},
        ),
        ("--debug --log-level=info", {"log_level": "debug"}),
        ("--log-level=WARNING", {"log_level": "warn"}),
        ("--log-output=stdout --log-outputs=default", {"log_outputs": ("stdout",)}),
        ("--experimental-max-learners=2", {"max_learners": 2}),
        ("--discovery-fallback=proxy", {"discovery_fallback": "proxy"}),
        ("--v2-deprecation=not-yet", {"v2_deprecation": "not-yet"}),
        ("--listen-metrics-urls=unix:/m", {"listen_metrics_urls": (Url("unix", "/m", 0),)}),
        (
            "--feature-gates=AllAlpha=false,AllBeta=true",
            {"feature_gates": ("AllAlpha=false", "AllBeta=true")},
        ),
    ],
)
def test_settings_of_other_releases_are_taken_as_flags_and_as_variables(line, effect):
    pairs = (
        f"{word}=true".split("=", 1) if "=" not in word else word.split("=", 1)
        for word in line.split()
    )
    environ = {names.variable(flag[2:]): text for flag, text in pairs}
    assert load(line.split(), {}) == load([], environ) == Config(**effect)


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("ETCD_DATADIR", "ETCD_DATA_DIR"),
        ("ETCD_data_dir", "ETCD_DATA_DIR"),
        ("ECTD_DATA_DIR", "ETCD_DATA_DIR"),
        ("ETCD_CLIENT_CERT_AUHT", "ETCD_CLIENT_CERT_AUTH"),
        ("ETCD_SNAPSHOT_COUNTER", "ETCD_SNAPSHOT_COUNT"),
        ("ETCD_CONFIGFILE", "ETCD_CONFIG_FILE"),
        ("ETCD_INITIAL_CORRUPT_CHECK", "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK"),
    ],
)
def test_a_misspelt_variable_is_refused(variable, meant):
    with pytest.raises(ConfigError, match=f"variable {variable}; did you mean {meant}"):
        load([], {variable: "1"})


def test_the_variables_of_kubernetes_are_ignored():
    stems = ["PORT", "SERVICE_HOST", "PORT_2379_TCP", "PORT_2379_TCP_ADDR", "DISCOVERY_PORT"]
    environ = [f"ETCD_{stem}" for stem in (*stems, "CLIENT_SERVICE_PORT_PEER")]
    assert load([], dict.fromkeys([*environ, "ETCDCTL_API"], "x")).warnings == ()


@pytest.mark.parametrize(
    "stem",
    [
        *("CONF_FILE", "CONF_DIR", "SSL_DIR", "BIN_DIR", "TMP_DIR", "LOG_DIR", "SNAPSHOTS_DIR"),
        *("ON_K8S", "ROOT_PASSWORD", "CLUSTER_DOMAIN", "UNSUPPORTED_ARCH", "USER", "IMAGE", "OPTS"),
        *("VER", "VERSION", "ENDPOINTS", "CA_CERT_FILE", "CERT", "CACERT", "INITIAL_CLUSTER_SIZE"),
    ],
)
def test_the_variables_of_images_and_scripts_only_warn(stem):
    (only,) = load([], {f"ETCD_{stem}": "x"}).warnings
    assert f"ETCD_{stem}" in only


@pytest.fixture
def beside_a_file(tmp_path):
    path = tmp_path / "etcd.yaml"
    path.write_text("name: file\n")
    return lambda line, environ: load(line.split(), {"ETCD_CONFIG_FILE": str(path)} | environ)


def test_a_config_file_overrides_the_variables_of_an_image(beside_a_file):
    config = beside_a_file("--name=file", {"ETCD_NAME": "image", "ETCD_AUTO_TLS": "false"})
    assert (config.name, config.config_file.name, len(config.warnings)) == ("file", "etcd.yaml", 3)


@pytest.mark.parametrize(
    ("line", "environ", "named"),
    [
        ("--name=flag", {}, "--name"),
        ("--force-new-cluster", {}, "--force-new-cluster"),
        ("--debug", {}, "--debug"),
        ("", {"ETCD_DATA_DIR": "/data"}, "ETCD_DATA_DIR"),
    ],
)
def test_a_setting_that_a_config_file_would_hide_is_refused(beside_a_file, line, environ, named):
    with pytest.raises(ConfigError, match=f"{named} is not read"):
        beside_a_file(line, environ)


def test_the_old_ca_variables_are_not_dropped():
    lines = (FILES / "etcd.conf").read_text().splitlines()
    environ = dict(line.split("=", 1) for line in lines if line.startswith("ETCD_"))
    config = load([], environ)
    assert config.trusted_ca_file == config.peer_trusted_ca_file == Path("pki/ca.crt")
    assert (config.client_cert_auth, config.peer_client_cert_auth) == (True, True)
    assert config.warnings == (
        "ETCD_CA_FILE is an old name; use trusted-ca-file",
        "ETCD_PEER_CA_FILE is an old name; use peer-trusted-ca-file",
    )


def test_the_gates_of_etcd_3_7_take_either_value_and_say_that_they_do_nothing():
    config = load(["--feature-gates=FastLeaseKeepAlive=false,PriorityRequest=true"], {})
    assert (config.fast_lease_keep_alive, config.priority_request) == (False, True)
    assert sum("has no meaning in petcd" in warning for warning in config.warnings) == 2
