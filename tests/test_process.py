"""What only a fresh process can show: imports, caches and Ctrl-C."""

import _thread
import signal
import subprocess
import sys
import threading
from textwrap import dedent

import numpy as np
import pytest

import bayesreg as br
from bayesreg.map import working_set
from tests.cases import simulate


def run(code):
    return subprocess.run([sys.executable, "-c", dedent(code)], capture_output=True, text=True, check=True)


def test_a_second_process_fits_without_compiling_or_loading_pymc():
    code = """
        import sys, numpy as np, bayesreg as br
        X = np.random.default_rng(0).normal(size=(40, 60))
        assert br.MAPRegressor().fit(X, X[:, 0] + X[:, 1] / 10).support_[0]
        print({"pymc", "pytensor", "arviz", "matplotlib"} & set(sys.modules))
    """
    run(code)
    second = run(code)
    assert (second.stdout.strip(), second.stderr) == ("set()", "")


def test_with_no_writable_folder_kernels_compile_and_say_so():
    finished = run("""
        from numba.core import caching
        def refuse(self):
            raise PermissionError
        caching._CacheLocator.ensure_cache_path = refuse
        import bayesreg as br
        br.MAPRegressor()
        print(br.MCP(1.0).prox(2.0))
    """)
    assert float(finished.stdout) == pytest.approx(1.5) and "compiling" in finished.stderr


def test_compiled_calls_are_short_enough_to_interrupt_and_resume_exactly(monkeypatch, request):
    X, y, _ = simulate(rho=0.9)
    whole = br.path(X, y, br.L1(), tol=1e-8).coefs
    monkeypatch.setattr(working_set, "_WORK_PER_CALL", 2000)
    np.testing.assert_allclose(br.path(X, y, br.L1(), tol=1e-8).coefs, whole, atol=1e-6)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        br.path(X, y, br.L1(), lams=np.geomspace(1, 1e-4, 200_000), tol=1e-10)
