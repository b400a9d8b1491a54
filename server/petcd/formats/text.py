"""Reads the small text files, such as keys, that people save with an editor or a shell."""

import codecs


def decode(content: bytes) -> str:
    """Drops the BOM that Notepad adds, and takes the UTF-16 of PowerShell. Raises ValueError."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        # The decoder's own error carries the content, which may be a secret.
        raise ValueError("it is not text in UTF-8") from None
