import time

import pytest

from petcd.formats.tickets import RestoreOrders, retired_list
from petcd.launcher import prepared
from petcd.launcher.retention import Retention

HOUR_S, DAY_S = 3600, 24 * 3600


@pytest.fixture
def old(tmp_path):
    (tmp_path / "member").mkdir()
    (tmp_path / "member.set-aside-1/log").mkdir(parents=True)
    (tmp_path / "member.set-aside-1/log/1").write_bytes(bytes(1000))
    return tmp_path / "member.set-aside-1"


def run(retention, days_from_now, quorum_by_hour, **orders):
    now_s, orders = time.time() + days_from_now * DAY_S, RestoreOrders(**orders)
    for hour, has_quorum in enumerate(quorum_by_hour):
        retention.sweep(now_s, hour * HOUR_S, orders, has_quorum=has_quorum)


def test_it_is_kept_for_a_week_from_when_it_was_first_seen_and_then_deleted(old):
    retention = Retention(old.parent)
    run(retention, 0, [True, True])
    (kept,) = retention.kept
    assert kept[:2] == (old.name, 1000)
    assert kept.keep_until_s == pytest.approx(time.time() + 7 * DAY_S, abs=HOUR_S)

    restarted = Retention(old.parent)
    run(restarted, 6.9, [True, True])
    assert restarted.kept == (kept,)
    run(restarted, 7.1, [True, True])
    assert (restarted.kept, [path.name for path in old.parent.iterdir()]) == ((), ["member"])


@pytest.mark.parametrize("quorum", [[False, False, False], [True], [True, False, True]])
def test_it_outlasts_its_retention_until_there_has_been_a_quorum_for_an_hour(old, quorum):
    retention = Retention(old.parent)
    run(retention, 0, [False])
    run(retention, 30, quorum)
    assert (old / "log/1").exists()
    assert len(retention.kept) == 1


@pytest.mark.parametrize("name", ["saved", "member.set-aside-1.keep", "member.set-aside-keep"])
def test_it_is_kept_for_good_under_any_other_name(old, name):
    retention = Retention(old.parent)
    run(retention, 0, [True])
    renamed = old.rename(old.with_name(name))
    run(retention, 30, [True, True])
    assert (renamed / "log/1").exists()


def test_a_deletion_that_was_cut_short_is_finished(old):
    old.rename(old.with_name("member.deleting"))
    run(Retention(old.parent), 0, [False])
    assert [path.name for path in old.parent.iterdir()] == ["member"]


def test_a_restore_keeps_its_old_cluster_until_it_releases_that_one_alone(old):
    retention = Retention(old.parent)
    for cluster_id in (0xA, 0xB):
        retention.note_retired(cluster_id)
        (old.parent / "member").rename(old.with_name(f"member.set-aside-{cluster_id}"))
        (old.parent / "member").mkdir()

    def left():
        return {
            int(each.directory.rpartition("-")[2]): each.keep_until_s for each in retention.kept
        }

    run(retention, 0, [False], released=(0xA,))
    assert left().keys() == {1, 0xA, 0xB}
    run(retention, 30, [True, True], kept=(0xA, 0xB))
    assert left() == {1: 0, 0xA: 0, 0xB: 0}
    run(Retention(old.parent), 0, [True], kept=(0xB,), released=(0xA,))
    run(retention, 0, [True])
    assert left().keys() == {1, 0xB}


def test_orders_are_read_from_among_the_retired_clusters():
    orders = RestoreOrders(("0f-1",), (0xA, 0xB), (0xC,))
    assert RestoreOrders.decode((retired_list([0xA, 0xD]) + orders.encode()).encode()) == orders


def test_prepared_data_goes_only_once_its_order_is_overdue(tmp_path):
    for token in ("wanted", "cancelled"):
        (prepared.path(tmp_path, token) / "restore.tmp").mkdir(parents=True)
    assert prepared.complete_tokens(tmp_path) == ()
    for after_s, left in ((0, 2), (prepared.ORDER_DELAY_S + 60, 1)):
        prepared.delete_unwanted(tmp_path, RestoreOrders(("wanted",)), time.time() + after_s)
        assert len(list(tmp_path.iterdir())) == left
    assert prepared.path(tmp_path, "wanted").exists()
