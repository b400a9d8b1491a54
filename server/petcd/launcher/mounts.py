"""The files that the kubelet keeps up to date in a running pod."""

from pathlib import Path

from petcd.config.settings import Config
from petcd.formats import tickets
from petcd.launcher.flags import LaunchFlags


class Mounts:
    def __init__(self, flags: LaunchFlags, config: Config) -> None:
        self._flags = flags
        self._watched = (
            *(flags.retired_file, config.cert_file, config.trusted_ca_file),
            *(config.peer_cert_file, config.peer_trusted_ca_file),
        )

    def ticket(self) -> bytes:
        return _read(self._flags.ticket_file).strip()

    def is_retired(self, cluster_id: int) -> bool:
        return tickets.is_retired(cluster_id, _read(self._flags.retired_file))

    def restore_orders(self) -> tickets.RestoreOrders:
        return tickets.RestoreOrders.decode(_read(self._flags.retired_file))

    def digest(self) -> str:
        return tickets.digest(_read(path) for path in self._watched if path)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
