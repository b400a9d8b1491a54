import asyncio
import random
import threading

import pytest
from pyrage import x25519

from petcd.formats import age
from petcd.system.tasks import until

KEY, OTHER = x25519.Identity.generate(), x25519.Identity.generate()
PRIVATE, PUBLIC = str(KEY), str(KEY.to_public())
BLOCK_BYTES = 65536


def encrypted(content):
    return asyncio.run(age.encrypt_bytes(content, [OTHER.to_public(), KEY.to_public()]))


def decrypted(content, key=KEY):
    return asyncio.run(age.decrypt_bytes(content, [key], "f.age"))


@pytest.mark.parametrize("size_bytes", [0, 1, BLOCK_BYTES, BLOCK_BYTES + 1, 40 * BLOCK_BYTES + 7])
def test_any_recipient_gets_the_content_back(size_bytes):
    content = random.Random(size_bytes).randbytes(size_bytes)
    file = encrypted(content)
    assert age.is_encrypted(file[: age.MAGIC_BYTES])
    assert decrypted(file) == decrypted(file, OTHER) == content


def test_file_that_is_cut_altered_or_for_another_key_is_refused():
    file = encrypted(bytes(2 * BLOCK_BYTES))
    flipped = file[:-99] + bytes([file[-99] ^ 1]) + file[-98:]
    for bad in (b"", file[:40], file[:-1], file[: -BLOCK_BYTES - 16], flipped, file + b"x"):
        with pytest.raises(age.AgeError, match=r"cannot decrypt f\.age: it is cut, altered"):
            decrypted(bad)
    with pytest.raises(age.WrongIdentity):
        decrypted(file, x25519.Identity.generate())


def test_source_is_read_only_as_output_is_taken_and_its_error_passes_through():
    taken = 0

    async def source():
        nonlocal taken
        for taken in range(1, 9):  # noqa: B007
            yield b""
            yield bytes(BLOCK_BYTES)
        raise KeyError

    async def main():
        threads, output = set(threading.enumerate()), age.encrypt(source(), [KEY.to_public()])
        file = await anext(output)
        assert taken <= 2
        try:
            async for chunk in output:
                file += chunk
        except KeyError:
            await until(lambda: set(threading.enumerate()) <= threads)
            return file

    with pytest.raises(age.AgeError, match="it is cut"):
        decrypted(asyncio.run(main()))


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", " \r"])
def test_key_files_are_read_however_they_were_saved(tmp_path, encoding, end):
    (identity := tmp_path / "key.txt").write_bytes(
        f"# created: today{end}# public key: {PUBLIC}{end}{PRIVATE}{end}{end}".encode(encoding)
    )
    (team := tmp_path / "team.txt").write_bytes(f"{PUBLIC} # me{end}{end}{PUBLIC}".encode(encoding))
    assert list(map(str, age.read_identities(identity))) == [PRIVATE]
    assert list(map(str, age.read_recipients([str(team), f" {PUBLIC}\n"]))) == [PUBLIC] * 3


def test_private_key_is_never_a_recipient_nor_echoed(tmp_path):
    (file := tmp_path / "key.txt").write_text(f"# public key: {PUBLIC}\n{PRIVATE}\n")
    for given, cause in (
        (PRIVATE, "^recipient 1 is a private key"),
        (PRIVATE.lower(), "^recipient 1 is a private key"),
        (str(file), "^line 2 of .* is a private key"),
        (PRIVATE[3:], "is not an age public key"),
        (PUBLIC[:-1], "^recipient 1 is not an age public key"),
    ):
        with pytest.raises(age.AgeError, match=cause) as raised:
            age.read_recipients([given])
        assert PRIVATE[20:40] not in str(raised.value).upper()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PUBLIC, "is a public key"),
        ("# none\n", "holds no private key"),
        (PRIVATE[:-1], "is not an"),
    ],
    ids=["public", "empty", "cut"],
)
def test_file_that_is_no_identity_is_refused(tmp_path, content, cause):
    (file := tmp_path / "key.txt").write_text(content)
    with pytest.raises(age.AgeError, match=cause) as raised:
        age.read_identities(file)
    assert PRIVATE[20:40] not in str(raised.value)
