"""Runs programs so that nothing of the checkout's environment can help them."""

import os
import subprocess


def attempt(*command, cwd, **variables):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "GIT_", "VIRTUAL_ENV", "KUBE"))
    }
    return subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )


def output(*command, cwd):
    result = attempt(*command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
