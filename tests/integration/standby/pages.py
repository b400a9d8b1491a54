"""Runs the shell commands that a page of docs/server shows."""

import re
import subprocess
from dataclasses import dataclass

from tests.harness.binaries import ETCD, PETCD, ROOT, clean_environment
from tests.harness.waiting import PATIENCE_S


class Page:
    def __init__(self, name):
        text = (ROOT / "docs/server" / name).read_text()
        self._blocks = re.findall(r"(?ms)^```sh\n(.*?)\n```", text)
        #: The blocks that nobody has asked for yet.
        self.unused = set(self._blocks)

    def __getitem__(self, pattern):
        """The one block in which the regular expression is found."""
        [block] = [it for it in self._blocks if re.search(pattern, it)]
        self.unused.discard(block)
        return block


@dataclass
class Shell:
    """A terminal in which `settings` were typed. `places` maps the page's paths to the test's."""

    settings: str
    directory: object
    places: tuple = ()

    def _command(self, block):
        script = f"{self.settings}\n{block}"
        for shown, actual in self.places:
            script = script.replace(shown, str(actual))
        start = f"cd {self.directory}; PATH={PETCD.parent}:{ETCD.parent}:$PATH"
        return ("bash", "-euc", f"{start}\n{script}")

    def start(self, block):
        return subprocess.Popen(
            self._command(block),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=clean_environment(),
        )

    def attempt(self, block):
        return finish(self.start(block))

    def __call__(self, block):
        """The output of commands that must succeed, without its line breaks and columns."""
        return output(self.attempt(block))

    def serve(self, block, member):
        """Starts the member by the block, in which `...` stands for the member's own flags."""
        member.wrapper = self._command("exec " + block.replace(" ... ", ' "$@" '))
        return member.start()


def finish(process):
    with process:
        try:
            out, err = process.communicate(timeout=2 * PATIENCE_S)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return " ".join(result.stdout.split())
