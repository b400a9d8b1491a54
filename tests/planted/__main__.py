"""Plants each bug in turn, and runs seeds from 0 on until one of the simulation's checks fails."""

import argparse
import logging
import sys
import traceback

from tests.planted.bugs import BUGS
from tests.planted.search import SEEDS, search
from tests.planted.standby_bugs import STANDBY_BUGS
from tests.simulation.run import CLUSTER, STANDBY


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.planted", description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only bugs with this in their name")
    words = parser.parse_args().words
    bugs = {name: edits for name, edits in (BUGS | STANDBY_BUGS).items() if words in name}
    if not bugs:
        parser.error(f"no bug has {words!r} in its name")
    logging.disable()
    print(f"{'planted bug':<56}{'caught by':<36}seed")
    caught = 0
    for name, edits in bugs.items():
        simulation = STANDBY if name in STANDBY_BUGS else CLUSTER
        try:
            catch = search(edits, simulate=simulation.simulate)
        except Exception:
            print(f"{name:<56}FAILED in another way\n{traceback.format_exc()}", flush=True)
            continue
        if catch:
            caught += 1
            print(f"{name:<56}{catch.check.value:<36}{catch.seed:>4}", flush=True)
        else:
            print(f"{name:<56}SURVIVED {len(SEEDS)} seeds", flush=True)
    print(f"{caught} of {len(bugs)} caught, each by a seed that passes without the bug")
    return caught < len(bugs)


if __name__ == "__main__":
    sys.exit(main())
