"""bcrypt, as Go uses it. Both functions are slow on purpose, and release the GIL."""

import bcrypt

MAX_PASSWORD_BYTES = 72
_COSTS, _DEFAULT_COST = range(4, 32), 10


def hash_password(password: bytes, cost: int) -> bytes:
    return bcrypt.hashpw(password, bcrypt.gensalt(cost if cost in _COSTS else _DEFAULT_COST, b"2a"))


def matches(password: bytes, hashed: bytes) -> bool:
    try:
        # Older versions of etcd hashed only the start of a longer password.
        return bcrypt.checkpw(password[:MAX_PASSWORD_BYTES], hashed)
    except ValueError:
        return False
