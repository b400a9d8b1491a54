"""One client lists 100,000 keys, a page after the other, at one revision."""

from benchmarks import dataset
from benchmarks.generator import Generator
from benchmarks.meter import settle
from benchmarks.rig import Rig, Rounds

_KEYS = 100_000
_VALUE_BYTES = 1024


def rounds(rig: Rig) -> Rounds:
    total = rig.scaled(_KEYS)
    with rig.cluster() as cluster, Generator() as generator:
        member = cluster.start()[0]
        dataset.load(member, dataset.shuffled(total), _VALUE_BYTES)
        settle(cluster)
        connection, revision = generator.connect(member), member.client.revision()
        pages = [dataset.page(first, revision) for first in range(0, total, dataset.PAGE)]
        while True:
            with rig.meter(cluster, "list") as meter:
                calls = generator.drive([connection], "KV.Range", pages, in_flight=1)
            dataset.verify_pages(calls, total, _VALUE_BYTES)
            yield {"list": meter.rate(total)}
