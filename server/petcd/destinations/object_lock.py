"""Asks how long S3's Object Lock holds a file, which obstore does not tell."""

import ssl
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from urllib.request import Request, urlopen

# A legal hold has no end of its own. This is when to look again.
_LEGAL_HOLD = timedelta(days=1)


def until(signed_url: str, ca_file: str | None, timeout_s: float) -> datetime | None:
    """Blocks. Raises OSError or ValueError."""
    context = ssl.create_default_context(cafile=ca_file)
    try:
        with urlopen(Request(signed_url, method="HEAD"), timeout=timeout_s, context=context) as it:
            headers = it.headers
    except HTTPException as error:
        raise ValueError(f"the answer is not HTTP ({type(error).__name__})") from None
    now, retained = datetime.now(UTC), headers.get("x-amz-object-lock-retain-until-date")
    if retained and (end := datetime.fromisoformat(retained).astimezone(UTC)) > now:
        return end + timedelta(seconds=1)
    return now + _LEGAL_HOLD if headers.get("x-amz-object-lock-legal-hold") == "ON" else None
