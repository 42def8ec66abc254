import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# What an example must have found, where running to the end would not show that it works.
FINDINGS = {
    "rosenbrock": r"Hessian: .* x = \[1\. 1\.\]",
    "differential_equation": r"(?s)births = 1\.(09|10|11).*deaths = 0\.(39|40|41)",
    "attention": "6[456] of 66 sums are right",
    "character_lstm": "6[0-6] of 66 sums are right",
    "curve_fit": r"frequency = (2\.9|3\.0)\d ± 0\.0",
    "tanh_derivatives": r"4th derivative at 1: \+0\.665091",
    "recurrent_network": "first letter: the chain rule runs back through time",
    "scalar_mlp": r"step 100: loss 0\.0\d+, accuracy 100%",
    "custom_op": r"(?s)passes gradcheck.*-0\.241971.*wrong derivative of order 1",
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_writes_the_files_that_it_names(script, tmp_path):
    done = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    assert re.search(FINDINGS.get(script.stem, "."), done.stdout), done.stdout
    for name in re.findall(r"^wrote (\S+)$", done.stdout, re.MULTILINE):
        assert (tmp_path / name).stat().st_size > 0
