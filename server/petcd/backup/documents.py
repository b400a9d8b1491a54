"""The JSON forms of points and windows, which `list` and a running backup's status share."""

from petcd.backup.lines import Window
from petcd.backup.points import Point, format_time

Document = dict[str, object]


def point(found: Point) -> Document:
    return {"revision": found.revision, "time": format_time(found.unix_ms)}


def window(found: Window) -> Document:
    return {"from": point(found.first), "to": point(found.last)}
