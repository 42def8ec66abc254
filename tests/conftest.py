import os

from hypothesis import settings

# HYPOTHESIS_PROFILE=long searches further, from fresh seeds.
settings.register_profile("quick", max_examples=5, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=200, deadline=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ.setdefault("MPLBACKEND", "Agg")
