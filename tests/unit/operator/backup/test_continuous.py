"""The continuous backup's Deployment, its status, and when it is rehearsed."""

import asyncio
from datetime import timedelta

import pytest

from petcd.cli.backup.main import _PROGRAM
from petcd.destinations import urls
from petcd_operator.backup import summary
from petcd_operator.backup.continuous import deployment, status
from petcd_operator.backup.continuous.writer import Answer, Writer
from petcd_operator.backup.job_progress import Working
from petcd_operator.backup.tasks import Place, Result
from petcd_operator.crd.backup_spec import Destination
from petcd_operator.crd.continuous import Continuous
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.resource import Resource
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.backup.samples import S3, VOLUME, at
from tests.unit.operator.backup.test_manifests import NAMES, blueprint

PLACE = Place(source=Destination.model_validate(VOLUME).file("e"), mount="/mnt/backups")


def flags(ca_files=("tls.crt", "tls.key", "ca.crt"), **backup):
    """As `petcd backup run` reads them, once Kubernetes has expanded them."""
    asked = blueprint(backup={"continuous": {"retention": "14d"}, "destination": S3} | backup)
    body = deployment.body(asked, NAMES, "uid", "petcd", ca_files, is_stopped=False)
    (container,) = body["spec"]["template"]["spec"]["containers"]
    assert "$(" not in " ".join(container["args"]).replace("$$", "")
    return _PROGRAM.parse(["run", *container["args"]], {}).flags


def test_a_users_text_reaches_the_command_as_text():
    prefix = "a b/$(HOME)?x=1#%41"
    found = flags(
        destination={"s3": S3["s3"] | {"prefix": prefix}},
        encryption={"recipients": ["ssh-ed25519 AAAA me, $(HOME)"]},
    )
    assert urls.parse(found.to).folder == f"{prefix}/e-continuous"
    assert (found.recipient, found.retention) == (("ssh-ed25519 AAAA",), 14 * 86400)


def test_the_ca_is_included_only_with_encryption_and_while_it_is_there():
    encrypted = {"encryption": {"recipients": ["age1"]}}
    assert [it.rpartition("/")[2] for it in flags(**encrypted).include_ca_cert] == [
        "tls.crt",
        "ca.crt",
    ]
    assert (flags().include_ca_key, flags((), **encrypted).include_ca_key) == (None, None)


def answer(**fields):
    def span(first, last):
        ends = {"from": first, "to": last}
        return {key: {"revision": n, "time": timestamp(at(n))} for key, n in ends.items()}

    usual = {"state": "Following", "line": 2, "windows": [span(3, 4)], "sourceRevision": 4}
    usual |= {"otherLines": [{"line": 1, "windows": [span(1, 2)]}], "snapshot": None}
    return Answer.model_validate(usual | {"lagSeconds": 1.2, "errors": {}} | fields)


def test_the_window_spans_every_line_and_the_lag_grows_while_nothing_follows():
    seen = status.describe(None, answer(), "here", at(5))
    ends = (seen.first_restorable_time, seen.last_restorable_time)
    assert (ends, seen.lag_seconds) == ((timestamp(at(1)), timestamp(at(4))), 1)
    assert status.describe(seen, answer(lagSeconds=2), "here", at(5) + timedelta(seconds=9)) is seen
    restarted = answer(state="Starting", windows=[], otherLines=[], lagSeconds=0)
    for silent in (Working(""), restarted):
        later = status.describe(seen, silent, "here", at(6))
        assert (later.lag_seconds, later.windows) == (3601, seen.windows)
    assert status.describe(seen, restarted, "elsewhere", at(6)).windows == []


@pytest.mark.parametrize(
    ("said", "holds", "reason"),
    [
        (answer(), True, "BackupCurrent"),
        (answer(errors={"pruning": "denied"}), True, "BackupRetrying"),
        (answer(lagSeconds=90), False, "BackupBehind"),
        (answer(state="Starting"), False, "BackupStarting"),
        (answer(state="Starting", errors={"destination": "/mnt/backups"}), False, "BackupFailed"),
        (Working("there is no Secret s3", stuck=True), False, "BackupFailed"),
    ],
)
def test_the_condition_holds_only_while_it_keeps_up(said, holds, reason):
    found = status.verdict(Continuous(), status.describe(None, said, "here", at(5)), said, PLACE)
    assert (found[:2], "/mnt" in found[2]) == ((holds, reason), False)


def test_a_rehearsal_runs_once_for_its_time_and_again_after_a_failure_and_an_edit():
    kube = FakeKube()
    kube.put("PersistentVolumeClaim", "backups")
    kube.put("Secret", "e-client-tls")
    rehearsed = {"continuous": {"rehearsal": {"schedule": "@yearly"}}, "destination": VOLUME}
    body = kube.put("EtcdCluster", "e", spec={"backup": rehearsed})

    def tend(said=None):
        found, verdicts = asyncio.run(
            summary.reconcile(
                *(kube, Resource(kube, body), blueprint(backup=rehearsed), NAMES),
                *(Writer(said or answer()), "petcd"),
                serving=True,
            )
        )
        body["status"] = {"backup": found.to_json()}
        for job in kube.all("Job"):
            job["metadata"]["creationTimestamp"] = timestamp()
        return verdicts["Rehearsed"][1], len(kube.all("Job"))

    assert tend(answer(state="Starting")) == ("NoRehearsalYet", 0)
    assert tend() == ("NoRehearsalYet", 1)
    kube.end_job(Result(succeeded=False, message="the backup differs"))
    assert [tend(), tend()] == [("RehearsalFailed", 1), ("RehearsalFailed", 0)]
    body["metadata"]["generation"] = 2
    assert tend() == ("RehearsalFailed", 1)
    kube.end_job(Result(succeeded=True, message="the same"))
    assert [tend(), tend()] == [("RehearsalPassed", 1), ("RehearsalPassed", 0)]
