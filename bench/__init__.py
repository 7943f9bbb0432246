"""Time oddsmith against its NumPy references and its peers: ``python -m bench --help``."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The references live with the tests.
sys.path.append(str(ROOT / "tests"))
