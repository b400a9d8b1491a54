"""The part of the Maintenance service that reads the whole state."""

from petcd.net.call import StreamHandler, UnaryHandler
from petcd.node.node import Node


def handlers(node: Node) -> tuple[dict[str, UnaryHandler], dict[str, StreamHandler]]:
    """By their names in METHODS."""
    return {}, {}
