"""What each kind of listener serves."""

from dataclasses import dataclass

from petcd.net.call import Routes
from petcd.node.node import Node


@dataclass(frozen=True)
class ListenerRoutes:
    client: Routes
    http: Routes
    metrics: Routes


def listener_routes(node: Node, routes: Routes) -> ListenerRoutes:
    web = Routes(http=routes.http)
    if node.config.listen_client_http_urls:
        return ListenerRoutes(Routes(routes.unary, routes.streams), web, web)
    return ListenerRoutes(routes, web, web)
