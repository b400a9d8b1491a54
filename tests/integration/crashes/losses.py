"""What a power cut may do to the unsynced end of each file. For `Drive.image`."""

from tests.integration.crashes.drive import in_log, nothing_unsynced

_SECTOR_BYTES = 512


def nothing_lost(path, synced_bytes, content):
    return content


def log_lost(path, synced_bytes, content):
    return content[:synced_bytes] if in_log(path) else content


def state_lost(path, synced_bytes, content):
    return content if in_log(path) else content[:synced_bytes]


def torn(path, synced_bytes, content):
    return content[: (synced_bytes + len(content)) // 2]


def zeroed(path, synced_bytes, content):
    """The file has its new length, but the later sectors never arrived."""
    arrived = len(torn(path, synced_bytes, content))
    return content[: max(synced_bytes, arrived - arrived % _SECTOR_BYTES)].ljust(
        len(content), b"\0"
    )


def scattered(path, synced_bytes, content):
    """Of the log's unsynced sectors, the first never arrived and the rest did."""
    if not in_log(path):
        return content
    lost = len(content[synced_bytes:][: _SECTOR_BYTES - synced_bytes % _SECTOR_BYTES])
    return content[:synced_bytes] + bytes(lost) + content[synced_bytes + lost :]


def older_files_lost(names):
    """For a crash while the files of these names were still waiting for their sync."""
    return lambda path, synced_bytes, content: content[
        : synced_bytes if path.name in names else None
    ]


LOSSES = [nothing_unsynced, nothing_lost, log_lost, state_lost, torn, zeroed, scattered]
