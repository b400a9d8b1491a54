"""One typed table of options, for flags, variables, the config file and the manual. Internal."""

_MESSAGE_CHARS = 1000


class ConfigError(Exception):
    """Settings that no server can start with. As in etcd, bad flag syntax exits 2, the rest 1."""

    def __init__(self, message: str, *, exit_code: int = 1) -> None:
        # Only a quoted value makes one so long. The option and the cause stand at its ends.
        if len(message) > _MESSAGE_CHARS:
            message = f"{message[: _MESSAGE_CHARS // 3]}[...]{message[-_MESSAGE_CHARS // 3 :]}"
        super().__init__(message)
        self.exit_code = exit_code
