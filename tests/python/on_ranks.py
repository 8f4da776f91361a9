"""What test_mpi.py has each MPI rank run. An argument names a function; a failure aborts all."""

import copy
import pickle
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import B, C, S, assert_close, planted
from mpi4py import MPI
from sklearn.base import clone

import cunmf

WORLD = MPI.COMM_WORLD.Dup()  # unlike COMM_WORLD, it can be neither copied nor pickled
CUTS = {1: [0, 30], 2: [0, 11, 30], 3: [0, 19, 19, 30], 5: [0, 0, 1, 12, 23, 30]}[WORLD.size]
OWN = slice(*CUTS[WORLD.rank : WORLD.rank + 2])
WIDE = np.random.default_rng(2).random((30, 333))  # every rank updates some of H's columns
EXACT = {"tol": 0, "max_iter": 20, "device": "cpu"}


def assert_rows(own, whole, within=1e-9):
    assert_close(np.vstack(WORLD.allgather(own)), whole, within)


def fits():
    for X, parameters, within in [
        (C, {}, 1e-9),
        (WIDE, {"solver": "cd"}, 1e-9),
        (S, {"solver": "cd", "alpha_W": 0.01}, 1e-9),
        (S, {"solver": "mu", "beta_loss": 1, "init": "random", "random_state": 3}, 1e-9),
        (C, {"solver": "mu", "n_init": 3}, 1e-9),
        (pd.DataFrame(C).add_prefix("term"), {"fixed_components": B[:1]}, 1e-9),
        (S, {"tfidf": True}, 1e-9),
        (C, {"tfidf": True}, 1e-9),
        (S.astype(np.float32), {"solver": "mu"}, 1e-4),
    ]:
        alone = cunmf.NMF(3, **EXACT, **parameters)
        model = clone(alone).set_params(communicator=WORLD)
        assert_rows(model.fit_transform(X[OWN]), alone.fit_transform(X), within)
        assert_rows(model.transform(X[OWN]), alone.transform(X), within)
        assert model.score(X[OWN]) == pytest.approx(alone.score(X), rel=10 * within)
        for name in ("components_", "activation_totals_", "loss_history_", "relative_error_"):
            assert_close(getattr(model, name), getattr(alone, name), within)


def given_factors():
    W, H = planted(30, 20, 3, seed=5)
    W[:11] = 0  # the whole of some ranks' part
    solve = cunmf.non_negative_factorization
    for update_H in (True, False):
        shared = {"init": "custom", "solver": "cd" if update_H else "mu", **EXACT}
        own_w, whole_w = (W[OWN], W) if update_H else (None, None)
        own = solve(C[OWN], own_w, H, update_H=update_H, communicator=WORLD, **shared)
        whole = solve(C, whole_w, H, update_H=update_H, **shared)
        assert_rows(own[0], whole[0])
        assert_close(own[1], whole[1], 1e-9)


def drawn_seeds():
    for state in (None, np.random.RandomState(WORLD.rank)):
        model = cunmf.NMF(3, init="random", random_state=state, communicator=WORLD, **EXACT)
        model.fit(C[OWN])
        again = cunmf.NMF(3, init="random", random_state=model.seed_, **EXACT).fit(C)
        assert_close(model.components_, again.components_, 1e-9)


def surveys():
    shared = {"n_init": 3, "device": "cpu"}
    alone = cunmf.consensus(C, 2, **shared)
    agreed = cunmf.consensus(C[OWN], 2, communicator=WORLD, **shared)
    assert_close(agreed.H, alone.H, 1e-6)
    assert_rows(agreed.with_threshold(1).W, alone.with_threshold(1).W, 1e-6)
    with pytest.raises(cunmf.InvalidOption, match="refit needs all the rows"):
        pickle.loads(pickle.dumps(agreed)).refit(C[OWN])
    with warnings.catch_warnings(action="ignore", category=cunmf.RankAtEdgeWarning):
        table = cunmf.select_rank(C, [2, 3], communicator=WORLD, **shared).table
        for name, column in cunmf.select_rank(C, [2, 3], **shared).table.items():
            assert_close(table[name], column, 1e-12)


def copies():
    model = cunmf.NMF(3, communicator=WORLD, **EXACT).fit(C[OWN])
    for make in (clone, copy.copy, copy.deepcopy):
        assert make(model).communicator is WORLD
    assert np.array_equal(clone(model).fit(C[OWN]).components_, model.components_)
    pool = cunmf.pool_components(C[OWN], 2, n_init=2, communicator=WORLD)
    if WORLD.rank == 0:
        Path("stored.pickle").write_bytes(pickle.dumps((model, pool)))


def failures():
    is_faulty = WORLD.rank == WORLD.size - 1
    named = pd.DataFrame(C[OWN]).add_prefix("term")
    model = cunmf.NMF(3, communicator=WORLD, **EXACT).fit(named)
    before = model.components_

    def fit(X=named, **parameters):
        clone(model).set_params(**parameters).fit(X)

    def hold(X=C[OWN], H=before, update_H=False, W=None):
        cunmf.non_negative_factorization(X, W, H, update_H=update_H, communicator=WORLD, **EXACT)

    def agree(**parameters):
        cunmf.consensus(C[OWN], 2, **{"n_init": 2, "communicator": WORLD} | parameters)

    def survey(ranks=(2, 3)):
        cunmf.select_rank(C, ranks, communicator=WORLD)

    for call, fault, kind, message in [
        (fit, {"X": -named}, cunmf.InvalidInput, "negative entry"),
        (fit, {"X": [["a"] * 20]}, ValueError, "could not convert"),
        (fit, {"X": C[OWN, :5]}, cunmf.InvalidInput, "number of columns"),
        (fit, {"X": named.iloc[:, ::-1]}, cunmf.InvalidInput, "names of X's columns"),
        (fit, {"tol": -1}, cunmf.InvalidOption, "tol must be"),
        (fit, {"l1_ratio": 0.5}, cunmf.InvalidInput, "differ in their options"),
        (fit, {"random_state": 7}, cunmf.InvalidOption, "random_state is 7"),
        (hold, {"W": C[OWN, :3]}, (RuntimeWarning, cunmf.Error), "W is ignored"),
        (lambda X=named: model.fit(X), {"X": C[0]}, ValueError, "Expected 2D"),
        (lambda X=named: model.transform(X), {"X": named.iloc[:, 1:]}, ValueError, '"term0"'),
        (hold, {"H": S[:3]}, cunmf.InvalidInput, "must be dense"),
        (hold, {"H": None, "update_H": True}, cunmf.InvalidOption, "differ in their calls"),
        (agree, {"colour": 1}, TypeError, "colour"),
        (agree, {"outlier_threshold": 1e-30}, cunmf.InvalidInput, "differ in outlier_threshold"),
        (survey, {"ranks": 3}, cunmf.InvalidOption, "several ranks"),
    ]:
        with pytest.raises(kind, match=message):
            call(**fault if is_faulty else {})
    assert model.components_ is before

    # Ctrl-C's handler, at moments that fall in Python, in the library and in its exchanges.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    model.set_params(max_iter=10**9, solver="mu")

    class Interrupting:
        def __init__(self, delay):
            self.delay = delay

        def __array__(self, dtype=None, copy=None):
            signal.setitimer(signal.ITIMER_REAL, self.delay if is_faulty else 0)
            return C[OWN]

    for delay in (1e-6, 1e-3, 0.02):
        message = None if is_faulty else f"process {WORLD.size - 1}: KeyboardInterrupt"
        with pytest.raises(KeyboardInterrupt, match=message):
            model.fit(Interrupting(delay))
    assert model.components_ is before
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


if __name__ == "__main__":
    warnings.simplefilter("error")
    for name in sys.argv[1:]:
        globals()[name]()
    if WORLD.rank == 0:
        Path("finished").write_text(str(WORLD.size))
