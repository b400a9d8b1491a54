"""One typed table of options; flags, variables, the config file and the manual derive from it."""


class ConfigError(Exception):
    """Settings that no server can start with. As in etcd, bad flag syntax exits 2, the rest 1."""

    def __init__(self, message: str, *, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code
