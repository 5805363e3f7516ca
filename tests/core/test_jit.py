"""The cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mixwell

KERNEL = """
from mixwell.numerics.jit import jit
from mixwell.trial import middle

@jit
def answer():
    return middle.SIZE
"""


def test_a_constant_changed_two_imports_away_is_compiled_anew(tmp_path):
    package = tmp_path / "mixwell"
    shutil.copytree(Path(mixwell.__file__).parent / "numerics", package / "numerics")
    (package / "trial").mkdir()
    (package / "__init__.py").touch()
    (package / "trial/kernel.py").write_text(KERNEL)
    (package / "trial/middle.py").write_text("from mixwell.trial.constants import SIZE")

    def answer(size):
        (package / "trial/constants.py").write_text(f"SIZE = {size}")
        program = "from mixwell.trial.kernel import answer; print(answer())"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", program]
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert [answer(1), answer(2)] == [1, 2]
