import pytest

from petcd.config import sources


@pytest.fixture
def load_yaml(tmp_path):
    def load(content):
        path = tmp_path / "etcd.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sources.load_file(path)

    return load
