"""The asv suite. LABELGRAPH_BENCH_QUICK=1 shrinks every input, to check that the suite runs."""

import os
import sys
from pathlib import Path

# asv imports this folder alone; the data loaders live one above it.
sys.path.append(str(Path(__file__).parents[2]))

QUICK = bool(os.environ.get("LABELGRAPH_BENCH_QUICK"))
