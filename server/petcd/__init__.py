"""etcd in Python.

`petcd.client` and `petcd.embed` are public. Every other package is internal and may change in any
release: its interfaces are the command and the wire.
"""

__version__ = "0.2.0"

# What the server reports to clients, which gate features on it and want only digits and dots.
ETCD_VERSION = "3.6.5"
