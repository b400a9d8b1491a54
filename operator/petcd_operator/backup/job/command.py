"""Runs a command of `petcd`, since the operator may not import the server's packages."""

import asyncio
import sys

from petcd_operator.backup.job.store import Failure


async def petcd(*arguments: str) -> str:
    """Returns its output. Its progress goes to the pod's log. Raises Failure with its error."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "petcd", *arguments),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    assert process.stdout
    assert process.stderr
    try:
        output, error = await asyncio.gather(process.stdout.read(), _relay(process.stderr))
    except BaseException:
        if process.returncode is None:
            process.terminate()
        raise
    finally:
        status = await process.wait()
    name = f"`petcd {' '.join(arguments[:2])}`"
    if status < 0:
        # Its last line is then only one of progress.
        raise Failure(f"{name} was killed by signal {-status}; it may need more memory")
    if status:
        raise Failure(error or f"{name} ended with status {status}")
    return output.decode(errors="replace")


async def _relay(stream: asyncio.StreamReader) -> str:
    """Returns the last line, which is the error if the command fails."""
    line = ""
    async for raw in stream:
        line = raw.decode(errors="replace").strip()
        if not line.startswith("petcd: "):
            print(line, file=sys.stderr, flush=True)
    return line.removeprefix("petcd: ")
