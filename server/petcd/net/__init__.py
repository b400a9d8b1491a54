"""Listeners, gRPC on HTTP/2, HTTP/1.1 and peer links. Internal."""
