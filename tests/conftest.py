import os
import signal

from hypothesis import settings

# HYPOTHESIS_PROFILE=long searches further, from fresh seeds.
settings.register_profile("quick", max_examples=5, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=200, deadline=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ.setdefault("MPLBACKEND", "Agg")
# A shell starts a background job with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)
