"""How a member's ports are opened, by the member or by whatever stands in for it."""

from petcd.config import security
from petcd.config.settings import Config
from petcd.net.sockets import Binding
from petcd.net.tls import Tls


def client_binding(config: Config) -> Binding:
    """For the client, HTTP and metrics URLs. Raises ConfigError for a bad TLS file."""
    return Binding(Tls(config, security.client_side(config)), config.socket_reuse_port)


def peer_binding(config: Config) -> Binding:
    return Binding(Tls(config, security.peer_side(config)), config.socket_reuse_port)
