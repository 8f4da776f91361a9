"""cunmf as a guest in someone else's process."""

import ctypes.util
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from helpers import C, assert_same_factors, factors, run_script

import cunmf

DENSE = np.random.default_rng(0).random((1500, 400), np.float32)
SPARSE = scipy.sparse.csr_array(DENSE * (DENSE > 0.9))
SET_UP = """
        import os, numpy as np, cunmf
        X = np.random.default_rng(0).random((1500, 400), np.float32)
        def fit():
            return cunmf.NMF(8, tol=0, max_iter=5, device="cpu").fit(X).components_.tobytes()
"""


def test_with_no_gpu_auto_says_why_and_cuda_fails():
    printed = run_script(
        SET_UP
        + """
        print(cunmf.system_info().no_gpu_reason)
        model = cunmf.NMF(16, tol=0.9, n_init=200, n_threads=1).fit(X)  # a job for a GPU
        print(model.device_, model.device_reason_)
        try:
            cunmf.NMF(2, device="cuda").fit(X)
        except cunmf.DeviceError as error:
            print(error)
        """,
        CUDA_VISIBLE_DEVICES="",
    )
    reason, automatic, refusal = printed.splitlines()
    assert reason
    assert automatic.startswith("cpu ")
    assert reason in automatic
    assert reason in refusal


@pytest.mark.parametrize("X", [DENSE, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("beta", [1, 2])
def test_the_same_bits_on_any_number_of_threads(X, beta):
    parameters = {"solver": "auto", "init": None, "beta_loss": beta, "max_iter": 12}
    one, *more = (factors(X, device="cpu", n_threads=n, **parameters) for n in (1, 2, 3))
    for other in more:
        assert_same_factors(other, one, 0)


def test_a_restart_is_the_same_alone_and_in_a_batch():
    alone, few, many = (
        cunmf.NMF(3, solver="cd", init="random", random_state=4, n_init=n, tol=0, max_iter=4).fit(C)
        for n in (1, 3, 40)
    )
    assert many.restart_losses_[:3] == pytest.approx(few.restart_losses_, rel=1e-9)
    assert many.restart_losses_[:1] == pytest.approx(alone.restart_losses_, rel=1e-9)
    assert len(set(many.restart_losses_)) == 40
    assert many.reconstruction_err_**2 == pytest.approx(many.restart_losses_.min())


def test_two_fits_at_once_give_the_same_answers():
    expected = [factors(X) for X in (DENSE, SPARSE)]
    with ThreadPoolExecutor(2) as pool:
        for at, result in enumerate(pool.map(factors, [DENSE, SPARSE] * 3)):
            assert_same_factors(result, expected[at % 2], 0)


def test_one_core_gets_one_thread():
    script = (
        SET_UP
        + """
        import hashlib
        threads = len(os.listdir("/proc/self/task"))
        digest = hashlib.sha256(fit()).hexdigest()
        print(digest, len(os.listdir("/proc/self/task")) - threads)
        """
    )
    pin = "\n        import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    pinned, free = run_script(pin + script).split(), run_script(script).split()
    assert pinned == [free[0], "0"]


CPUS = sorted(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("binding", "threads"),
    [
        ({"OMP_PROC_BIND": "true"}, len(CPUS)),
        ({"OMP_PROC_BIND": "master", "OMP_PLACES": f"{{{CPUS[0]}}},{{{CPUS[-1]}}}"}, 1),
        ({"OMP_PLACES": f"{{{CPUS[-1]}}},{{{CPUS[-1]}}}"}, 1),
    ],
)
def test_the_command_has_a_thread_for_each_processor_of_openmps_places(binding, threads):
    def threads_under(command, **settings):
        environment = os.environ | {"OMP_NUM_THREADS": "999"} | settings
        printed = subprocess.check_output([*command, "info"], env=environment, text=True)
        return int(printed.split(" thread")[0].split()[-1])

    native = [os.path.join(os.path.dirname(cunmf.__file__), "cunmf")]
    expected = min(threads, threads_under(native))  # a quota may allow fewer
    assert threads_under(native, **binding) == expected
    if threads > 1:  # Python's first thread is bound by the time that it starts the command
        assert threads_under([sys.executable, "-m", "cunmf"], **binding) == expected


def test_a_build_that_missed_cuda_warns_where_there_is_a_driver(monkeypatch):
    for missed, program in ("", "nvidia-smi"), ("no nvcc", None):
        monkeypatch.setattr(cunmf._core, "missed_cuda", missed)
        monkeypatch.setattr(shutil, "which", lambda _, program=program: program)
        cunmf._system.warn_of_missed_cuda()  # a warning is an error here
    monkeypatch.setattr(shutil, "which", lambda name: name)
    with pytest.warns(UserWarning, match="GPU: no nvcc"):
        cunmf._system.warn_of_missed_cuda()


def test_a_first_fit_after_a_fork_of_another_librarys_threads():
    run_script(
        SET_UP
        + """
        import ctypes, signal
        runtime = ctypes.CDLL(cunmf._core.__file__)
        runtime.GOMP_parallel(runtime.getpid, None, 2, 0)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(not fit())
        assert os.waitpid(child, 0)[1] == 0
        """,
        OMP_NUM_THREADS="2",
    )


@pytest.mark.parametrize("first", ["sklearn.cluster", "cunmf", "LLVM's OpenMP"])
def test_a_fit_after_a_fork(first):
    load = f"import {first}"
    if first == "LLVM's OpenMP":  # as MKL loads it, in libgomp's place
        runtime = ctypes.util.find_library("omp")
        if not runtime:
            pytest.skip("libomp is not installed")
        load = f"import ctypes; ctypes.CDLL({runtime!r}, ctypes.RTLD_GLOBAL)"
    run_script(
        f"\n        {load}; import sklearn.cluster, signal"
        + SET_UP
        + """
        expected = fit()
        sklearn.cluster.KMeans(2, n_init=1, max_iter=2).fit(X)
        if (child := os.fork()) == 0:
            signal.alarm(30)  # so that a hung child does not outlive the test
            os._exit(fit() != expected)
        assert os.waitpid(child, 0)[1] == 0
        assert fit() == expected
        """,
        OMP_NUM_THREADS="2",
    )


def test_the_hosts_settings_stay_as_they_were():
    run_script("""
        import ctypes, os, pickle, random, signal
        import numpy as np, sklearn.decomposition, threadpoolctl

        def settings():
            tiny = np.float32(1e-38) / np.float32(16)  # zero if denormals are flushed
            states = pickle.dumps((random.getstate(), np.random.get_state()))
            pools = {p["filepath"]: p["num_threads"] for p in threadpoolctl.threadpool_info()}
            rounding = ctypes.CDLL("libm.so.6").fegetround()
            process = os.sched_getaffinity(0), dict(os.environ), signal.getsignal(signal.SIGINT)
            return pools, tiny.tobytes(), rounding, np.geterr(), states, process

        before = settings()
        import cunmf
        loaded = settings()
        assert loaded[1:] == before[1:] and loaded[0].items() >= before[0].items()
        X = np.random.default_rng(0).random((1500, 400), np.float32)
        for init, threads in (None, 1), ("random", 3):
            cunmf.NMF(4, init=init, n_threads=threads, tol=0, max_iter=3, device="cpu").fit(X)
            assert settings() == loaded
    """)


def test_other_threads_run_during_a_fit():
    # Python switches threads only when asked, so the counter can move only if the GIL is released.
    counts, stop = [0], threading.Event()

    def count():
        while not stop.wait(1e-4):
            counts[0] += 1

    options = cunmf._core.Options()
    options.tolerance, options.max_iterations = 0, 300
    views = [cunmf._core.Matrix(a) for a in (DENSE, DENSE[:, :8].copy(), DENSE[:8].copy())]
    counter, interval = threading.Thread(target=count), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        counter.start()
        before = counts[0]
        cunmf._core.fit(*views, options, None, None, None, cunmf._processes.ALONE)
        during = counts[0] - before
    finally:
        stop.set()
        sys.setswitchinterval(interval)
    counter.join()
    assert during > 0


@pytest.mark.parametrize(
    "call",
    [
        "model.set_params(**endless).fit(X)",
        "cunmf.non_negative_factorization(X, H=X[:50], update_H=False, solver='mu', **endless)",
        "cunmf.consensus(X, 8, **endless)",
        "cunmf.select_rank(X, [4, 8], **endless)",
    ],
)
def test_ctrl_c_stops_the_work_and_keeps_the_earlier_fit(call):
    script = f"""
import signal, numpy as np, cunmf
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(100)
X = np.random.default_rng(0).random((1500, 400), np.float32)
model = cunmf.NMF(8, tol=0, max_iter=2).fit(X)
earlier = model.components_.copy()
endless = dict(tol=0, max_iter=10**7, verbose=1)
try:
    {call}
except KeyboardInterrupt:
    print(np.array_equal(model.components_, earlier), flush=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        bar = b""
        while b"loss" not in bar:  # the library has begun to report
            more = child.stderr.read1()
            assert more, bar.decode()
            bar += more
        child.send_signal(signal.SIGINT)
        sent = time.monotonic()
        assert child.stdout.readline() == b"True\n"
        assert time.monotonic() - sent < 1
        child.communicate()
