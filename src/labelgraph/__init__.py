"""Graph-based semi-supervised classification that learns its graph.

The public names are those of `__init__.pyi`. They load on first use, so that the command line
starts at once.
"""

from importlib.metadata import version

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # it needs an extra, which `import *` must not
__version__ = version("labelgraph")
