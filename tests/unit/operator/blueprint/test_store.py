import asyncio
import json

import pytest

from petcd_operator.blueprint import store
from petcd_operator.cluster.observe.live import LiveObjects
from petcd_operator.kube.client import KubeError
from tests.unit.operator.blueprint.test_blueprint import blueprint
from tests.unit.operator.scenes import NAMES
from tests.unit.operator.test_stored import STORED


class ConfigMaps(dict):
    full = False

    async def get(self, kind, name):
        return super().get((kind, name))

    async def create(self, kind, body):
        key = (kind, body["metadata"]["name"])
        if self.full or key in self:
            raise KubeError(403 if self.full else 409, "refused")
        return self.setdefault(key, body)

    def save(self, made):
        return asyncio.run(store.save(self, NAMES, "uid", made, {}))

    def load(self, stored, remembered=None):
        return asyncio.run(store.load(self, "e", stored, remembered=remembered))


@pytest.fixture
def kube():
    return ConfigMaps()


def test_the_blueprint_in_a_status_of_the_first_release_moves_out_whole(kube):
    items = json.loads((STORED / "0.1.0.json").read_text())["items"]
    (inline,) = (each["status"]["blueprint"] for each in items if each["kind"] == "EtcdCluster")
    made = kube.load(inline)
    stored = kube.save(made)
    assert len(stored) < 40 < len(inline)
    assert (kube.load(stored), kube.save(made), len(kube)) == (made, stored, 1)


def test_a_deleted_config_map_is_made_again_only_from_the_same_blueprint(kube):
    stored = kube.save(blueprint())
    kube.clear()
    assert kube.load(stored, remembered=blueprint(replicas=5)) is None
    assert kube.load(stored, remembered=blueprint()) == blueprint()


def test_a_config_map_with_other_content_is_not_believed(kube):
    stored = kube.save(blueprint())
    (body,) = kube.values()
    body["data"]["blueprint"] = blueprint(image="other").encode()
    assert kube.load(stored) is None
    assert kube.load(kube.save(blueprint())) == blueprint()


def test_without_room_for_a_config_map_the_status_holds_it(kube):
    kube.full = True
    stored = kube.save(blueprint())
    assert kube.load(stored) == blueprint()
    # The CRD would take that for the operator of 0.1.0, and refuse the fields that came later.
    assert not stored.startswith("1:")


def test_only_the_config_maps_of_earlier_blueprints_are_left_to_be_deleted(kube):
    kube.save(blueprint())
    earlier = set(kube)
    stored = kube.save(blueprint(replicas=5))
    assert LiveObjects(kube, [], []).without(store.key_of("e", stored)).objects.keys() == earlier
