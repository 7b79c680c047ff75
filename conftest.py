"""What the tests and the examples in docstrings share."""

import gc
import os
import tempfile
from importlib.util import find_spec

import pytest

# pytest imports every module to find its examples, and these need the extra `fast`.
collect_ignore = [] if find_spec("numba") else ["symlr/compiled/fused", "symlr/kernels", "symlr/matrices/packed.py"]

# sympy's caches hold millions of objects by the end of a run, and Python would go through them all again and again.
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def cache_of_its_own():
    """Keep the loops that the tests generate out of the user's cache."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "XDG_CACHE_HOME", folder)
        yield
