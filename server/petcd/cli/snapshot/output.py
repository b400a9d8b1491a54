"""What `petcd snapshot status` prints, in etcdutl's formats."""

from petcd.cli.console.formatting import as_json, fields, size, table
from petcd.formats.etcd.snapshot_file import SnapshotSummary

_HEADINGS = ("HASH", "REVISION", "TOTAL KEYS", "TOTAL SIZE", "VERSION")


def status(summary: SnapshotSummary, form: str) -> str:
    numbers = (summary.hash, summary.revision, summary.keys, summary.size_bytes)
    values = (*numbers, summary.storage_version)
    if form == "json":
        names = ("hash", "revision", "totalKey", "totalSize", "version")
        return as_json(dict(zip(names, values, strict=True)))
    if form == "fields":
        names = ("Hash", "Revision", "Keys", "Size", "Version")
        return "\n".join(fields(**dict(zip(names, values, strict=True))))
    cells = [f"{summary.hash:x}", str(summary.revision), str(summary.keys)]
    cells += [size(summary.size_bytes), summary.storage_version]
    return "\n".join(table(_HEADINGS, [cells])) if form == "table" else ", ".join(cells)
