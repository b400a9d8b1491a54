"""`python -m petcd`."""

import sys

from petcd.cli.main import main

sys.exit(main())
