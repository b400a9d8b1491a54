import runpy
from pathlib import Path

import pytest

from petcd.config import manual, names, report
from petcd.config.kinds import BOOL, DURATION, MILLISECONDS, URLS
from petcd.config.option import Support
from petcd.config.options import GATES, OPTIONS
from petcd.config.settings import Config
from petcd.config.sources import loader

HERE = Path(__file__).parent
# etcd 3.5's, since 3.6 has no proxy.
PROXY_DEFAULTS = {
    "proxy": "off",
    "proxy-failure-wait": "5000",
    "proxy-refresh-interval": "30000",
    "proxy-dial-timeout": "1000",
    "proxy-write-timeout": "5000",
    "proxy-read-timeout": "0",
}


def with_status(status):
    return [name for name, row in OPTIONS.items() if row.status is status]


def something(name):
    row = OPTIONS[name]
    samples = {BOOL: "true", DURATION: "7s", MILLISECONDS: "7", URLS: "http://127.0.0.1:7"}
    is_choice = row.kind.is_text and row.kind.name not in ("string", "path", "list")
    return row.kind.name.split("|")[0] if is_choice else samples.get(row.kind, "7")


def test_the_table_has_etcds_flags_defaults_and_file_keys():
    lines = (HERE / "files/flags.tsv").read_text().splitlines()[1:]
    expected = {name: (default, key) for name, default, key in (line.split("\t") for line in lines)}
    expected["enable-v2"] = ("false", "enable-v2")
    expected["quota-compaction"] = ("false", "quota-compaction")
    expected |= {name: (default, name) for name, default in PROXY_DEFAULTS.items()}
    for name in ("of", "cacert", "cert", "key", "user", "password-file", "compaction-delay"):
        default = "25m" if name == "compaction-delay" else ""
        expected[f"standby-{name}"] = (default, f"standby-{name}")
    assert {name: (row.default, row.file_key or "-") for name, row in OPTIONS.items()} == expected


def test_every_experimental_name_and_gate_is_known():
    assert len({name.flag for name in names.EXPERIMENTAL}) == 23
    assert [name for name, row in GATES.items() if row.default_value] == [
        "TxnModeWriteWithSharedBuffer",
        "FastLeaseKeepAlive",
    ]
    assert "StopGRPCServiceOnDefrag" in GATES


def test_no_settings_give_the_effective_defaults():
    config = loader.load([], {})
    assert config == Config()
    assert config.warnings == ()
    assert config.quota_bytes == 2 * 2**30
    assert config.compaction_batch_limit == 1000
    assert config.compaction_sleep_interval_s == 0.01
    assert config.watch_progress_notify_interval_s == 600
    assert (config.heartbeat_interval_s, config.election_timeout_s) == (0.1, 1.0)


@pytest.mark.parametrize("name", with_status(Support.NO_MEANING))
def test_what_has_no_meaning_gets_one_warning(name):
    warnings = loader.load([f"--{name}={something(name)}"], {}).warnings
    assert [warning.partition(" has no meaning")[0] for warning in warnings] == [f"--{name}"]


def test_no_security_option_is_merely_accepted():
    words = ("cert", "key", "tls", "auth", "ca-", "crl", "cipher", "cors", "whitelist", "bcrypt")
    found = [name for name in with_status(Support.NO_MEANING) if any(w in name for w in words)]
    assert found == []


def test_every_working_option_is_in_the_help_and_the_start_up_line():
    working = set(with_status(Support.WORKS))
    assert working - report.startup_fields(Config()).keys() == {"version"}
    assert {name for name in working if f"\n  --{name} " not in manual.help_text()} == set()


def test_the_options_page_is_current():
    page = HERE.parents[2] / "docs/reference/options.md"
    script = runpy.run_path(str(HERE.parents[2] / "scripts/options-page.py"))
    assert page.read_text() == script["options_page"](), "run scripts/generate-options"
