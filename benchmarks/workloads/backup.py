"""An encrypted continuous backup to a folder: its lag, its cost, and how fast it is restored."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean

from pyrage import x25519

from benchmarks.harness import dataset, h2load, usage
from benchmarks.harness.meter import Meter, settle
from benchmarks.harness.rig import Rig, Rounds
from benchmarks.harness.sample import Invalid, Sample, expect
from benchmarks.workloads import throughput
from petcd.api.methods import METHODS
from tests.harness import snapshots
from tests.harness.backups import Backup
from tests.harness.binaries import PETCD, clean_environment
from tests.harness.cluster import Cluster

REPLAY_ROWS = "backup-replay", "backup-replay-file"
MEMORY_ROWS = "backup-run-2g", "backup-restore-2g"

_IN_FLIGHT = 256
_STEADY_PER_S = 1000
_STEADY_S = 6
# The CPU time that a backup adds counts against this many cores, however many the machine has.
_CORES = 2
_PROBE_S = 0.3
_REPLAYED = 150_000
_REPLAYED_KEYS = 20_000
_VALUE_BYTES = 4000
_SNAPSHOT_KEYS = 100_000
_SNAPSHOT_VALUE_BYTES = 2000
_BASE_S = 900


@dataclass(frozen=True)
class _Ended:
    elapsed_s: float
    cpu_s: float
    peak_rss_bytes: int
    output: str

    def __str__(self) -> str:
        return f"{self.elapsed_s:.1f} s, with {self.cpu_s:.1f} s of CPU time"


@dataclass(frozen=True)
class _Steady:
    per_s: float
    #: What the members and the backup use together, and what the backup does.
    cores: float
    backup_cores: float


def _timed(*command: object) -> _Ended:
    began_s = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=clean_environment(),
    ) as process:
        # The figure of wait4 would include the memory of this process, from before the exec.
        peak_bytes = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with suppress(IndexError):  # It has just ended.
                peak_bytes = usage.peak_rss_bytes(process.pid)
            time.sleep(0.01)
        elapsed_s, output, before_s = (
            time.perf_counter() - began_s,
            process.stdout.read(),
            usage.own_cpu_s(),
        )
    ended = _Ended(elapsed_s, usage.own_cpu_s() - before_s, peak_bytes, output)
    if process.returncode:
        raise Invalid(f"{command} failed: {ended.output}")
    return ended


@contextmanager
def _backup_of(source: Cluster) -> Iterator[Backup]:
    """With the default settings, and once it has its base."""
    directory, identity = source[0].data_dir.parent, x25519.Identity.generate()
    (directory / "key.txt").write_text(f"{identity}\n")
    recipient = f"--recipient={identity.to_public()}"
    with Backup(source, directory / "backup", directory / "backup.log", recipient) as backup:
        backup.start().wait_restorable(timeout_s=_BASE_S)
        yield backup
    shutil.rmtree(backup.place)


def _restore(backup: Backup, output_flag: str, revision: int) -> _Ended:
    directory = backup.place.parent
    flags = f"--from={backup.place}", f"--identity={directory / 'key.txt'}", "--write-out=json"
    ended = _timed(PETCD, "backup", "restore", *flags, f"{output_flag}={directory / 'restored'}")
    expect("the revision", json.loads(ended.output.splitlines()[-1])["revision"], revision)
    shutil.rmtree(directory / "restored", ignore_errors=True)
    (directory / "restored").unlink(missing_ok=True)
    return ended


def following(rig: Rig) -> Rounds:
    while True:
        with rig.cluster(3, large=True) as source:
            count = throughput.warm_up(throughput.PUTS, _IN_FLIGHT, source.start(), rig.seconds)
            steady_count = rig.scaled(_STEADY_PER_S * _STEADY_S)
            before = _steady(source, steady_count // 2)
            before_per_s = _puts_per_s(source, count)
            with _backup_of(source) as backup:
                settle(source)
                before_s = usage.cpu_s(backup.process.pid)
                per_s = _puts_per_s(source, count)
                backup.wait_restorable(source[0].client.revision())
                own_us = (usage.cpu_s(backup.process.pid) - before_s) / count * 1e6
                lag = _lag(source, backup, steady_count)
                steady = _steady(source, steady_count, backup)
            # Measuring before and after evens out the growth of the store.
            after = _steady(source, steady_count // 2)
            alone_per_s = (before_per_s + _puts_per_s(source, count)) / 2
        note = f"{per_s:,.0f} puts/s, {alone_per_s:,.0f} without it; it takes {own_us:.1f} µs a put"
        cost = Sample(per_s / alone_per_s, lag.peak_rss_bytes, note=note)
        steady_cost = _steady_cost(before, steady, after, lag.peak_rss_bytes)
        yield {"backup-lag": lag, "backup-cost": cost, "backup-cost-1000": steady_cost}


def _put_steadily(source: Cluster, count: int) -> h2load.Summary:
    url = source.leader().client_url + METHODS["KV.Put"].path
    return h2load.call(url, throughput.PUTS.request, count, 16, _STEADY_PER_S)


def _steady(source: Cluster, count: int, backup: Backup | None = None) -> _Steady:
    def backup_cpu_s() -> float:
        return usage.cpu_s(backup.process.pid) if backup else 0.0

    settle(source)
    client = source.leader().client
    before, before_s = client.get(throughput.KEY), backup_cpu_s()
    with Meter(source) as meter:
        summary = _put_steadily(source, count)
    own_s, after = backup_cpu_s() - before_s, client.get(throughput.KEY)
    throughput.verify(throughput.PUTS, count, summary, before, after)
    if backup:
        # One that had stopped following would cost nothing.
        backup.wait_restorable(after.header.revision)
    planned_s = count / _STEADY_PER_S
    return _Steady(count / summary.elapsed_s, (meter.cpu_s + own_s) / planned_s, own_s / planned_s)


def _steady_cost(before: _Steady, during: _Steady, after: _Steady, peak_rss_bytes: int) -> Sample:
    """A fixed rate falls only once the cores are full, so the CPU time that is added counts too."""
    per_s, cores = mean((before.per_s, after.per_s)), mean((before.cores, after.cores))
    share = max(1 - during.per_s / per_s, (during.cores - cores) / _CORES)
    note = (
        f"{during.per_s:,.0f} puts/s take {during.cores:.2f} cores, {during.backup_cores:.2f} of "
        f"them in the backup; {per_s:,.0f} take {cores:.2f} without it"
    )
    return Sample(100 * share, peak_rss_bytes, note=note)


def _puts_per_s(source: Cluster, count: int) -> float:
    return throughput.run(throughput.PUTS, _IN_FLIGHT, source, count, Meter(source)).value


def _lag(source: Cluster, backup: Backup, count: int) -> Sample:
    """The longest time from a put's answer until a record that has it is in the destination."""
    leader, waiting, lags_s, probed_s = source.leader(), [], [], 0.0
    with ThreadPoolExecutor(1) as pool, Meter(source) as meter:
        load = pool.submit(_put_steadily, source, count)
        while waiting or not (load.done() and lags_s):
            if not (load.done() and probed_s) and time.perf_counter() - probed_s > _PROBE_S:
                revision = leader.client.put("probe").header.revision
                waiting.append((revision, probed_s := time.perf_counter()))
            committed = backup.status()["revision"]
            while waiting and waiting[0][0] <= committed:
                lags_s.append(time.perf_counter() - waiting.pop(0)[1])
            time.sleep(0.05)
    note = f"{count / load.result().elapsed_s:,.0f} puts/s; the longest of {len(lags_s)} probes"
    sample = meter.sample(max(lags_s), note=note)
    return replace(sample, peak_rss_bytes=usage.peak_rss_bytes(backup.process.pid))


def replay(rig: Rig) -> Rounds:
    count = rig.scaled(_REPLAYED)
    with rig.cluster(large=True) as source, _backup_of(source.start()) as backup:
        first = source[0].client.revision()
        keys = (it % _REPLAYED_KEYS for it in dataset.shuffled(count))
        dataset.put_in_order(source[0], (dataset.put(it, 256) for it in keys))
        backup.wait_restorable(first + count)
        expect("the backup's exit status", backup.stop(), 0)
        expect("bases", len(list(backup.place.glob("*/bases/*"))), 1)
        source[0].stop()
        while True:
            found = {}
            for name, flag in zip(REPLAY_ROWS, ("--data-dir", "--to-snapshot"), strict=True):
                ended = _restore(backup, flag, first + count)
                note = f"the whole command took {ended}"
                found[name] = Sample(count / ended.elapsed_s, ended.peak_rss_bytes, note=note)
            yield found


def large_store(rig: Rig) -> Rounds:
    with replace(rig, server="etcd").cluster(large=True) as source:
        numbers = dataset.shuffled(rig.scaled(2 * 10**9 // _VALUE_BYTES))
        dataset.load(source.start()[0], numbers, _VALUE_BYTES)
        while True:
            began_s = time.perf_counter()
            with _backup_of(source) as backup:
                note = f"the base took {time.perf_counter() - began_s:.1f} s"
                run_bytes = usage.peak_rss_bytes(backup.process.pid)
                expect("the backup's exit status", backup.stop(), 0)
                ended = _restore(backup, "--data-dir", source[0].client.revision())
            restore_bytes, took = ended.peak_rss_bytes, f"it took {ended}"
            yield {
                "backup-run-2g": Sample(run_bytes / 2**20, run_bytes, note=note),
                "backup-restore-2g": Sample(restore_bytes / 2**20, restore_bytes, note=took),
            }


def snapshot_restore(rig: Rig) -> Rounds:
    total = rig.scaled(_SNAPSHOT_KEYS)
    with rig.cluster(large=True) as source:
        member = source.start()[0]
        dataset.load(member, dataset.shuffled(total), _SNAPSHOT_VALUE_BYTES)
        file = snapshots.save(member, member.data_dir.with_name("db"))
        member.stop()
        while True:
            theirs, ours = (_restore_snapshot(it, file) for it in (snapshots.ETCDUTL, PETCD))
            outcome = ours.output.splitlines()[-1].split()
            expect("the outcome", outcome[:3], ["Restored", str(total), "keys"])
            note = f"{ours}; etcdutl {theirs}"
            ratio = ours.elapsed_s / theirs.elapsed_s
            yield {"snapshot-restore": Sample(ratio, ours.peak_rss_bytes, note=note)}


def _restore_snapshot(tool: Path, file: Path) -> _Ended:
    os.sync()
    ended = _timed(tool, "snapshot", "restore", file, f"--data-dir={file.with_name('restored')}")
    shutil.rmtree(file.with_name("restored"))
    return ended
