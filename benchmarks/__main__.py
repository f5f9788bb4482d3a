"""Every benchmark, or one: ``python run.py benchmark [SUITE [ROW ...]] [--data FOLDER]``.

FOLDER holds public data sets as NAME.npz, with arrays X and y. Without it, rows on real data are skipped.
Peers written in R run if Rscript is on the path, or if micromamba or conda can install it.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

SUITES = ["modes", "accuracy", "sampling", "graphs", "workflow", "scale"]
USE_DATA = {"modes", "accuracy", "sampling", "graphs"}
R_HOME = Path(__file__).parents[1] / ".venv-r"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suite", nargs="?", choices=SUITES)
parser.add_argument("rows", nargs="*")
parser.add_argument("--data")
options = parser.parse_args()

path = os.pathsep.join([os.environ["PATH"], str(R_HOME / "bin")])
installer = shutil.which("micromamba") or shutil.which("conda")
if installer and not shutil.which("Rscript", path=path):
    subprocess.run(
        [installer, "create", "-qy", "-p", R_HOME, "-c", "conda-forge", "r-glmnet", "r-glassofast"],
        check=True,
    )

for suite in [options.suite] if options.suite else SUITES:
    print(f"\n== {suite}", flush=True)
    data = ["--data", options.data] if options.data and suite in USE_DATA else []
    threads = (
        {}
        if suite == "scale"
        else dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    )
    command = [sys.executable, "-m", f"benchmarks.{suite}", *options.rows, *data]
    subprocess.run(command, env=os.environ | threads | {"PATH": path}, check=True)
