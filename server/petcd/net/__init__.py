"""A member's sockets: gRPC and HTTP for clients, and the peer protocol for other members.

Services see only `call` and `meter`. `listener` accepts a client, and `connection` picks `http1` or
`http2` for it. Its bytes reach that through `limits.pacing` and `tls`, and each request goes on to
`grpc` or `http`. Timeouts and bounds that span connections are in `limits`.

It may import state's `stats`, storage's protocols, client, system, config and api, but never node
or services.
"""
