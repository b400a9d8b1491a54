"""What Linux knows of processes and of the machine."""

import os
import platform
import re
import resource
import subprocess
import time
from pathlib import Path


def cpu_s(pid: int) -> float:
    """Returns the user and system time of all of its threads."""
    # The ID that clock_getcpuclockid(3) gives. /proc counts only hundredths of a second.
    return time.clock_gettime(~pid << 3 | 2)


def own_cpu_s() -> float:
    """Returns the CPU time of this process, and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_rss_bytes(pid: int) -> int:
    """This includes the mapped pages of files."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def reset_peak_rss(pid: int) -> int:
    """Lowers the peak to the present resident size, and returns that."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_rss_bytes(pid)


def file_system(directory: Path) -> str:
    command = ["df", "--output=fstype", str(directory)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1]


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    processor = model[1] if model else platform.machine()
    return f"{cores} cores of {processor}, Python {platform.python_version()}"


def main_thread_cpu_s(pid: int) -> float:
    """That of a member's event loop, without its syncs and RocksDB's background work."""
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9
