"""JSON Web Tokens, as `--auth-token=jwt,...` asks for."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jwt

from petcd.api import errors
from petcd.auth.checks import Caller
from petcd.config import ConfigError, durations

_SETTINGS = ("sign-method", "pub-key", "priv-key", "ttl")
_VERIFIED_TOKENS = 4096


def _refuse(reason: str) -> ConfigError:
    return ConfigError(f"--auth-token: {reason}")


def _settings(option: str) -> dict[str, str]:
    kind, *pairs = option.split(",")
    if kind != "jwt":
        raise _refuse(f'unknown token type "{kind}"; it is simple or jwt')
    settings: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if name not in _SETTINGS or name in settings or not value:
            raise _refuse(f'bad setting "{pair}"; give {", ".join(_SETTINGS)} once, as name=value')
        settings[name] = value
    return settings


class SignedTokens:
    def __init__(
        self, option: str, read_file: Callable[[str], bytes], unix_s: Callable[[], float]
    ) -> None:
        """Raises ConfigError."""
        settings = _settings(option)
        algorithms = jwt.algorithms.get_default_algorithms()
        del algorithms["none"]
        self._method = settings.get("sign-method", "")
        if self._method not in algorithms:
            raise _refuse(f"sign-method must be one of {', '.join(sorted(algorithms))}")
        self._unix_s = unix_s
        # Checking a signature costs more than serving most requests.
        self._verify = lru_cache(_VERIFIED_TOKENS)(self._decode)
        keys: dict[str, Any] = {}
        try:
            self._ttl_s = durations.parse_ns(settings.get("ttl", "5m")) / durations.NS_PER_S
            for name in settings.keys() & {"pub-key", "priv-key"}:
                keys[name] = algorithms[self._method].prepare_key(read_file(settings[name]))
            self._private = keys.get("priv-key")
            if self._method.startswith("HS"):
                self._public = keys["priv-key"]
            else:
                self._public = keys.get("pub-key") or keys["priv-key"].public_key()
            if self._private is not None:
                self._decode(self.issue(Caller("probe", 1)).encode())
        except KeyError:
            raise _refuse(f"{self._method} needs priv-key") from None
        except errors.InvalidAuthToken:
            raise _refuse("pub-key does not belong to priv-key") from None
        except (OSError, ValueError, TypeError, AttributeError, jwt.PyJWTError) as error:
            raise _refuse(f"cannot use its keys or ttl: {error}") from None

    def issue(self, caller: Caller) -> str:
        if self._private is None:
            raise errors.Status(
                errors.Code.UNKNOWN, "auth: token signing attempted with verify-only key"
            )
        expiry = int(self._unix_s() + self._ttl_s)
        claims = {"username": caller.user, "revision": caller.revision, "exp": expiry}
        return jwt.encode(claims, self._private, self._method)

    def caller_of(self, token: bytes) -> Caller:
        caller, expiry_s = self._verify(token)
        if expiry_s <= self._unix_s():
            raise errors.InvalidAuthToken
        return caller

    def _decode(self, token: bytes) -> tuple[Caller, float]:
        try:
            claims = jwt.decode(
                token,
                self._public,
                [self._method],
                options={"verify_exp": False, "verify_aud": False},
            )
            user, revision = claims["username"], int(claims["revision"])
            expiry_s = float(claims.get("exp", "inf"))
        except (jwt.PyJWTError, KeyError, TypeError, ValueError, OverflowError):
            raise errors.InvalidAuthToken from None
        if not isinstance(user, str) or not 0 <= revision < 1 << 64:
            raise errors.InvalidAuthToken
        return Caller(user, revision), expiry_s
