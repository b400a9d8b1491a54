import json
import logging
import re
from pathlib import Path

import pytest

from petcd.config import ConfigError, logs, sources

log = logging.getLogger(__name__)


@pytest.fixture
def configure(monkeypatch):
    root = logging.getLogger()
    level = root.level
    monkeypatch.setattr(root, "handlers", [])
    yield lambda *argv: logs.configure(sources.load(argv, {}))
    for handler in root.handlers:
        handler.close()
    root.setLevel(level)
    logging.captureWarnings(False)


def test_a_line_has_etcds_shape(configure, capsys):
    configure()
    log.warning("a\nb", extra={"fields": {"n": 1, "dir": Path("d"), "key": b"\xff", "msg": "x"}})
    line = json.loads(capsys.readouterr().err)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", line.pop("ts"))
    assert re.fullmatch(r"config/test_logs.py:\d+", line.pop("caller"))
    assert line == {
        "level": "warn",
        "msg": "a\nb",
        "n": 1,
        "dir": "d",
        "key": "\\xff",
        "field-msg": "x",
    }


def test_an_exception_stays_on_its_line(configure, capsys):
    configure()
    log.critical("stopped", exc_info=OSError("disk"))
    line = json.loads(capsys.readouterr().err)
    assert (line["level"], line["error"], line["stacktrace"]) == ("fatal", "disk", "OSError: disk")


def test_level_format_and_outputs_are_honoured(configure, capsys, tmp_path):
    path = tmp_path / "etcd.log"
    path.write_text("earlier\n")
    configure("--log-level=error", "--log-format=console", f"--log-outputs=stdout,{path}")
    log.warning("dropped")
    log.error('kept "a"\nb', extra={"fields": {"n": 1}})
    out, err = capsys.readouterr()
    _, level, _, message, fields = out.split("\t")
    assert (level, message, fields, err) == ("error", 'kept "a"\\nb', '{"n":1}\n', "")
    assert path.read_text() == "earlier\n" + out


def test_a_log_file_that_cannot_be_opened_is_named(configure, tmp_path):
    with pytest.raises(ConfigError, match=r'cannot open ".*absent/etcd\.log": No such file'):
        configure(f"--log-outputs={tmp_path}/absent/etcd.log")
