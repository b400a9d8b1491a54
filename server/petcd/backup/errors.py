"""Why a backup cannot be written or restored."""


class BackupError(Exception):
    """Its message is for the user."""


class Damaged(BackupError):
    """A file of the backup is not what was written."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"{name} {fault}")
        self.name = name


class Collision(BackupError):
    """Another writer has committed the record that this one was about to."""
