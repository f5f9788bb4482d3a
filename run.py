"""Set up an environment beside this file, then run one task in it. It needs only Python 3.11 or later.

python run.py quickstart
python run.py test [pytest's arguments]
python run.py lint
python run.py benchmark [--help]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PEERS = ["abess", "adelie", "celer", "pycasso", "scikit-learn>=1.8", "setuptools", "skglm"]
# Each task's extras, and its commands.
TASKS = {
    "quickstart": ("", [["examples/quickstart.py"]]),
    "test": ("[test]", [["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]]),
    "lint": ("[lint]", [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]]),
    "benchmark": ("[nutpie]", [["-m", "benchmarks"]]),
}


def environment(name, requirements):
    """The interpreter of a virtual environment that has the requirements."""
    home = ROOT / f".venv-{name}{sys.version_info.major}.{sys.version_info.minor}"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(home, with_pip=True)
    print(f"Checking the packages in {home.name}. The first time takes a few minutes.", flush=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], cwd=ROOT, check=True)
    return python


def main(task=None, *arguments):
    if task not in TASKS:
        return __doc__
    extras, commands = TASKS[task]
    python, variables = environment("", ["--editable", f".{extras}"]), dict(os.environ)
    if task == "test":  # the workers already fill the cores
        variables.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    if task == "benchmark":  # adelie pins a NumPy too old to share
        variables["PEER_PYTHON"] = str(environment("peers", PEERS))
    for command in commands:
        if status := subprocess.run([python, *command, *arguments], cwd=ROOT, env=variables).returncode:
            return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
