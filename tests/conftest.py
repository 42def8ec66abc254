import os
import signal

import pytest
from hypothesis import settings

from tinygrad_vn.chain_rule.pictures import render
from tinygrad_vn.engine import scalars

# HYPOTHESIS_PROFILE=long searches further, from fresh seeds.
settings.register_profile("quick", max_examples=5, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=200, deadline=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ["TINYGRAD_VN_CACHE"] = "off"  # Tests leave nothing in the home folder.
os.environ.setdefault("MPLBACKEND", "Agg")
# A shell starts a background job with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--plain-floats", action="store_true", help="switch the float shortcut off")


def pytest_configure(config):
    scalars.use_shortcut(not config.getoption("plain_floats"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On a machine with no Graphviz of either kind, a test that comes to a picture is skipped."""
    try:
        return (yield)
    except RuntimeError as error:
        if "pictures need Graphviz" in str(error) and not render._commands("svg"):
            pytest.skip("needs pygraphviz or the dot program")
        raise
