"""What keeps the tests apart, and what spares them work that none of them is about."""

import os
import runpy
from pathlib import Path

import pytest

STARTUP = Path(__file__).parent / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STARTUP)]))
# Each process has one core, as in `make test` it does. So a test that is about workers must ask for them.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
    os.environ[variable] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a whole file, for its fixtures. It takes a whole package's tests, so as to compile it alone."""
    for item in items:
        package = item.path.parent.name
        item.add_marker(
            pytest.mark.xdist_group(package if package in ("agents", "robot_nav") else item.path.stem)
        )


@pytest.fixture(autouse=True)
def only_built_in_measures():
    """A measure that one test declares must not become a column in the next."""
    from robot_nav.measures.declared import MEASURES

    built_in = dict(MEASURES)
    yield
    MEASURES.clear()
    MEASURES.update(built_in)
