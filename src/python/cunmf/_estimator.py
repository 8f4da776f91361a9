"""NMF and non_negative_factorization, with scikit-learn's interface."""

import copy
import warnings
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._apply import (
    AbsentName,
    Floats,
    conform,
    in_order_of,
    lengths_of,
    proportions_of,
    solve_w,
    weigh_by_tfidf,
)
from ._errors import InvalidInput, InvalidOption
from ._feedback import progress_bar, use_journal, warn_about, warn_about_dead
from ._inputs import Input, as_text, given_labels, row_labels_of
from ._names import TermLabels
from ._options import (
    DEFAULTS,
    InitName,
    LossName,
    MissingName,
    OrderName,
    Parameters,
    SolverName,
    flag,
    integer,
    make_options,
    seed_of,
)
from ._processes import ALONE, Processes, together
from ._results import Factorization, FilePath
from ._spaces import NUMPY, Array, space_of
from ._topic_methods import TopicMethods

# The attributes that repeat a field of the report.
_REPORTED = {
    "n_iter_": "iterations",
    "relative_error_": "relative_error",
    "svd_relative_error_": "svd_relative_error",
    "stop_reason_": "stop_reason",
    "loss_history_": "history",
    "restart_losses_": "restart_losses",
    "n_dead_components_": "dead_components",
    "device_": "device",
    "device_reason_": "device_reason",
}
# The same, for the fields that only a fit with a prior has.
_LEARNT = {"prior_w_": "prior_w", "prior_h_": "prior_h", "noise_": "noise"}


class _Fit(NamedTuple):
    W: Array
    H: Array
    report: _core.Report
    options: _core.Options
    idf: Floats | None
    component_labels: list[str] | None
    trace: list[dict[str, Any]] | None


class NMF(TopicMethods, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Non-negative matrix factorization, X ≈ W @ H, on a GPU or the CPU.

    It replaces ``sklearn.decomposition.NMF``. X may be a NumPy, SciPy, pandas, PyTorch, CuPy or
    JAX matrix, and the factors come back in the same kind of array, on the same device.

    Parameters
    ----------
    n_components : int, "auto" or None
        The rank. "auto" is the rank of a given H, and otherwise, like None, the number of columns.
    init : "random", "nndsvd", "nndsvda", "nndsvdar", "custom" or None
        None takes the best start for the solver, and random ones for further restarts.
        "custom" takes the W and H given to ``fit``.
    solver : "auto", "mu" or "cd"
        "auto" is the fastest for the loss. The others give scikit-learn's iterates.
    beta_loss : "frobenius", "kullback-leibler", "itakura-saito" or float
    tol : float
        Stop when an iteration gains less than this share of the objective. 0 runs ``max_iter``.
    max_iter : int
    random_state : int, RandomState or None
    alpha_W, alpha_H, l1_ratio : float
        Penalties, scaled as in scikit-learn. ``alpha_H="same"`` uses ``alpha_W``.
    verbose : int
        Show a progress bar on standard error.
    shuffle : bool
        Take the components in a new random order in each iteration. It implies ``solver="cd"``
        where that can serve, and no other solver has such an order.
    device : "auto", "cpu", "cuda", "cuda:N" or "reference"
    n_init : int
        Keep the best of this many fits, which run side by side.
    checkpoint : path or None
        A folder that keeps each finished restart, so that the same call resumes after a kill.
    n_threads : int or None
        None uses as many as OpenMP offers.
    missing : "error", "ignore" or "ignore-absent"
        "ignore" leaves NaN out of the loss; "ignore-absent" also what a sparse X does not store.
    fixed_components : array, int or None
        Rows to hold fixed as the first components. With ``init="custom"``, how many of H's first
        rows to hold. A data frame's columns are matched by name, and its rows keep their names.
    tfidf : bool
        Weigh counts as scikit-learn's TfidfTransformer does, and new rows with the same weights.
    order : "w-first" or "h-first"
        Which factor an iteration updates first.
    epsilon, strict : float, bool
        Add this to every denominator, or refuse a zero one. Each implies ``solver="mu"``.
    trace : bool
        Keep every half step in ``trace_``. It implies ``solver="mu"`` and ``device="reference"``.
    svd_error : bool
        Also estimate ``svd_relative_error_``.
    allow_tf32 : bool
        Let cuBLAS round float32 operands to 10 bits of mantissa.
    communicator : mpi4py communicator or None
        Every process then makes the same calls of ``fit`` and ``transform``, with its own rows of
        X, and gets those rows of W and all of H. A pickle leaves the communicator out.

    Attributes
    ----------
    components_ : H, of shape (n_components_, n_features_in_)
    reconstruction_err_ : ‖X - WH‖, or for another loss the root of twice the divergence
    relative_error_ : ‖X - WH‖ / ‖X‖ over the observed entries, whatever the loss
    svd_relative_error_ : the same for the SVD of this rank, which no fit can beat, or None
    n_iter_, stop_reason_ : "converged", "iteration limit" or "limit of precision"
    loss_history_ : the loss at the start and after each iteration
    restart_losses_ : the last loss of every restart
    n_dead_components_ : how many components add nothing to WH
    activation_totals_ : W's column sums, which let components be weighed without W
    device_, device_reason_ : where the fit ran, and why "auto" chose the CPU
    seed_ : the ``random_state`` that repeats the fit
    column_labels_, component_labels_ : the names of X's columns and of the components, or None
    idf_ : each column's weight with ``tfidf=True``, or None
    prior_w_, prior_h_ : the "mean", "strength" and "blur" of each component, which a fit with
        missing entries learnt for W's rows and H's columns, or None. ``transform`` uses the first
    noise_ : with a prior, twice the divergence to expect of a new entry, or None
    trace_ : with ``trace=True``, a dictionary for each half step, or None
    report_ : the figures and options that ``save`` writes to fit.json
    """

    n_iter_: int
    relative_error_: float
    svd_relative_error_: float | None
    stop_reason_: str
    loss_history_: Floats
    restart_losses_: Floats
    n_dead_components_: int
    device_: str
    device_reason_: str
    # For an estimator whose components_ were assigned, and not fitted.
    column_labels_: list[str] | None = None
    component_labels_: list[str] | None = None
    idf_: Floats | None = None
    prior_w_: dict[str, Floats] | None = None
    prior_h_: dict[str, Floats] | None = None
    noise_: float | None = None

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = "auto",
        *,
        init: InitName | None = None,
        solver: SolverName = "auto",
        beta_loss: LossName | float = "frobenius",
        tol: float = DEFAULTS.tolerance,
        max_iter: int = DEFAULTS.max_iterations,
        random_state: int | np.random.RandomState | None = None,
        alpha_W: float = 0.0,
        alpha_H: float | Literal["same"] = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
        device: str = "auto",
        n_init: int = 1,
        n_threads: int | None = None,
        missing: MissingName = "error",
        fixed_components: Array | int | None = None,
        svd_error: bool = False,
        allow_tf32: bool = False,
        communicator: Any = None,
        tfidf: bool = False,
        order: OrderName = "w-first",
        epsilon: float = 0.0,
        strict: bool = False,
        trace: bool = False,
        checkpoint: FilePath | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle
        self.device = device
        self.n_init = n_init
        self.n_threads = n_threads
        self.missing = missing
        self.fixed_components = fixed_components
        self.svd_error = svd_error
        self.allow_tf32 = allow_tf32
        self.communicator = communicator
        self.tfidf = tfidf
        self.order = order
        self.epsilon = epsilon
        self.strict = strict
        self.trace = trace
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: object = None, W: Array = None, H: Array = None) -> Self:
        """Learns the components. W and H are the start for ``init="custom"``."""
        self._fit(X, W, H)
        return self

    def fit_transform(self, X: Any, y: object = None, W: Array = None, H: Array = None) -> Array:
        """Learns the components and returns W."""
        return self._fit(X, W, H)

    def transform(self, X: Any, *, absent: AbsentName = "error") -> Array:
        """Solves for W against the components. No row's answer depends on another row.

        Columns are matched by name. If X lacks some, ``absent="shared"`` solves on the others
        alone, and ``absent="zero"`` counts them as zeros.
        """
        with together(self.communicator) as processes:
            return self._transform(X, absent, processes)[0]

    def proportions(self, X: Any, *, absent: AbsentName = "error") -> Floats:
        """How each row of X divides among the components. A row sums to 1, or to 0 if empty."""
        with together(self.communicator) as processes:
            return proportions_of(self._transform(X, absent, processes)[0], self.components_)

    def score(self, X: Any, y: object = None, *, absent: AbsentName = "error") -> float:
        """Minus the mean loss of X's rows, once W is solved for them. Higher is better."""
        with together(self.communicator) as processes:
            W, report = self._transform(X, absent, processes)
            return -report.loss / int(processes.total("rows", np.array([W.shape[0]]))[0])

    def save(self, folder: FilePath, X: Any = None, *, labels: TermLabels | None = None) -> None:
        """Writes a result folder, which `cunmf.load`, C++ and the cunmf command can all apply.

        An estimator keeps no W. The folder gets that of X, or else one row for the whole fit.
        `labels` names the columns, as in `top_terms`.
        """
        self._result(X)._with_terms(labels).save(folder)

    def _transform(
        self, X: Any, absent: object, processes: Processes
    ) -> tuple[Array, _core.Report]:
        check_is_fitted(self)
        V = Input(X, processes=processes)
        H = Input(self.components_, "H", V.dtype)
        V, H = conform(V, H, self.column_labels_, self.idf_, absent, type(self).__name__)
        return self._solve_w(V, H)

    def inverse_transform(self, X: Any) -> Array:
        """Returns X @ components_, where X is a W."""
        check_is_fitted(self)
        space = space_of(X)
        H = self.components_
        own = space_of(H)
        if (type(own), own.gpu) != (type(space), space.gpu):
            H = space.from_numpy(own.to_numpy(H))
        if hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):  # PyTorch does not promote
            W = Input(X)
            return W.values @ space.cast(H, W.dtype)
        return X @ H

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The components' names: "nmf0", "nmf1", ..., or those that they were given."""
        names: NDArray[Any] = super().get_feature_names_out(input_features)
        for place, label in enumerate(self.component_labels_ or ()):
            names[place] = label or names[place]
        return names

    def _result(self, X: Any = None) -> Factorization:
        """Without X, W is one row of column sums, which weighs the components just as well."""
        check_is_fitted(self)
        return Factorization(
            W=self.activation_totals_[None, :]
            if X is None
            else self._transform(X, "error", ALONE)[0],
            H=self.components_,
            row_labels=["all rows"] if X is None else row_labels_of(X),
            column_labels=self.column_labels_,
            component_labels=self.component_labels_,
            idf=self.idf_,
            document_lengths=None if X is None else lengths_of(X),
            report=self.report_ | {field: getattr(self, name) for name, field in _LEARNT.items()},
        )

    def _fit(self, X: Any, W: Array, H: Array) -> Array:
        # A fit that fails or is interrupted must leave the model as it was, names included.
        with together(self.communicator) as processes:
            V = Input(X, processes=processes)
            columns = V.column_labels
            fit = self._factorize(V, W, H)
            totals = processes.total("W's column sums", V.space.column_sums(fit.W))
        self.n_features_in_ = V.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        # scikit-learn's attribute is for labels that are all text.
        if columns and all(isinstance(label, str) for label in given_labels(X, 1)):
            self.feature_names_in_ = np.asarray(columns, dtype=object)
        self.column_labels_ = columns
        self.component_labels_ = fit.component_labels
        self.idf_ = fit.idf
        self.trace_ = fit.trace
        self.components_: Array = fit.H
        self.n_components_: int = fit.H.shape[0]
        self.activation_totals_ = totals
        self.report_ = report = fit.report.to_dict(fit.options)
        for name, field in (_REPORTED | _LEARNT).items():
            setattr(self, name, report.get(field))
        self.reconstruction_err_ = _core.reconstruction_error(report["loss"], fit.options)
        self.seed_ = fit.options.seed
        return fit.W

    def _options(self, V: Input, n_init: object) -> _core.Options:
        V.require_same_columns()
        options = make_options(vars(self), V.space)
        options.restarts = integer("n_init", n_init)
        # A new seed for each call could never resume.
        init = self.init if self.checkpoint is None else None
        options.seed = seed_of(self.random_state, init, V.processes)
        use_journal(options, self.checkpoint, self.verbose, V.processes)
        return options

    def _weighted(self, V: Input) -> tuple[Input, Floats | None]:
        return weigh_by_tfidf(V) if flag("tfidf", self.tfidf) else (V, None)

    def _rank(self, V: Input, H: Input | None) -> int:
        if isinstance(self.n_components, str) and self.n_components == "auto":
            return H.shape[0] if H else V.shape[1]
        if self.n_components is None:
            return V.shape[1]
        return integer("n_components, unless 'auto' or None,", self.n_components)

    def _start(self, V: Input, W: Array, H: Array) -> tuple[Input | None, Input | None, int]:
        """The starting factors, and how many of H's rows are fixed."""
        fixed = self.fixed_components
        if self.init == "custom":
            if W is None or H is None:
                raise InvalidOption("init='custom' needs both W and H")
            count = 0 if fixed is None else integer("with a custom H, fixed_components", fixed, 0)
            start_w = in_order_of(V, _starting_factor(W, "W", V), "W")
            return start_w, in_order_of(V, _starting_factor(H, "H", V), "H"), count
        if W is not None or H is not None:
            warnings.warn("W and H are ignored unless init='custom'.", RuntimeWarning, stacklevel=4)
        if fixed is None:
            return None, None, 0
        if isinstance(fixed, Integral):
            raise InvalidOption("fixed_components must be an array of rows, unless init='custom'")
        rows = Input(fixed, "fixed_components", V.dtype)
        return None, in_order_of(V, rows, "fixed_components"), rows.shape[0]

    def _factorize(self, V: Input, W: Array, H: Array) -> _Fit:
        options = self._options(V, self.n_init)
        trace: list[dict[str, Any]] | None = [] if flag("trace", self.trace) else None
        if trace is not None:
            options.choose_what_is_implied(True)
            options.trace_into(trace)
        start_w, start_h, fixed = self._start(V, W, H)
        options.fixed_components = fixed
        k = self._rank(V, start_h if start_w else None)
        V, idf = self._weighted(V)
        W, H, report = self._iterate(V, k, options, start_w, start_h)
        warn_about_dead(report, k)
        names = start_h.row_labels if start_h and fixed else None
        return _Fit(W, H, report, options, idf, names and names[:fixed] + [""] * (k - fixed), trace)

    def _iterate(
        self, V: Input, k: int, options: _core.Options, *start: Input | None
    ) -> tuple[Array, Array, _core.Report]:
        W, w_view = V.output((V.shape[0], k))
        H, h_view = V.output((k, V.shape[1]))
        start_w, start_h = (factor.lend(V.home) if factor else None for factor in start)
        with V.naming_negatives(), progress_bar(self.verbose, "fit", V.processes) as show:
            report = _core.fit(
                V.lend(V.home), w_view, h_view, options, start_w, start_h, show, V.processes
            )
        warn_about(report, options)
        return W, H, report

    def _solve_w(self, V: Input, H: Input) -> tuple[Array, _core.Report]:
        options = make_options(vars(self), V.home)
        options.svd_error = False
        if self.prior_w_ is not None:
            fit = {"options": options.to_dict(), "prior_w": self.prior_w_}
            options = _core.transform_options(fit, options)
        if not (self.tol == 0 and self.solver != "auto" and self.missing == "error"):
            return solve_w(V, H, options, self.verbose)
        # scikit-learn's iterates need its start, and all rows to stop together.
        options.init = "auto"
        options.fixed_components = k = H.shape[0]
        fill = _core.sklearn_start(V.mean(), k, options)
        start = Input(np.full((V.shape[0], k), fill, V.dtype), processes=V.processes)
        W, _, report = self._iterate(V, k, options, start, H)
        return W, report

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_clone__(self) -> Self:
        alone = copy.copy(self)
        alone.communicator = None  # clone copies each parameter, and a communicator has no copy
        twin: Self = super(NMF, alone).__sklearn_clone__()
        twin.communicator = self.communicator
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        NMF.__init__(self)  # parameters newer than the pickle take their defaults
        super().__setstate__(state)

    def _migrate_from_format_1(self) -> None:
        if not hasattr(self, "n_iter_"):
            return
        self.column_labels_ = as_text(getattr(self, "feature_names_in_", None))
        self.trace_ = None
        options = make_options(vars(self), NUMPY)
        options.seed, options.restarts = self.seed_, len(self.restart_losses_) or 1
        self.report_ = {field: getattr(self, name) for name, field in _REPORTED.items()}
        self.report_ |= {"loss": float(self.loss_history_[-1]), "options": options.to_dict()}


def _starting_factor(factor: Array, name: str, V: Input) -> Input:
    start = Input(factor, name, V.dtype, V.processes)
    if start.mean() == 0:
        raise InvalidInput(f"{name} is full of zeros, and no solver can leave that start")
    return start


def non_negative_factorization(
    X: Any,
    W: Array = None,
    H: Array = None,
    n_components: int | Literal["auto"] | None = "auto",
    *,
    update_H: bool = True,
    absent: AbsentName = "error",
    n_init: int = 1,
    fixed_components: Array | int | None = None,
    **parameters: Unpack[Parameters],
) -> tuple[Array, Array, int]:
    """Returns W, H and the number of iterations. The keywords are those of NMF.

    With ``update_H=False``, H is held as given and only W is solved for. X's columns are then
    matched to H's as in ``NMF.transform``, with `absent`.
    """
    with together(parameters.get("communicator")) as processes:
        model = NMF(n_components, n_init=n_init, fixed_components=fixed_components, **parameters)
        V = Input(X, processes=processes)
        if flag("update_H", update_H):
            fit = model._factorize(V, W, H)
            return fit.W, fit.H, fit.report.iterations
        if flag("tfidf", model.tfidf):
            raise InvalidOption("tfidf with a given H needs that fit's weights; use its transform")
        if H is None:
            raise InvalidOption("update_H=False needs H")
        if W is not None:
            warnings.warn("W is ignored when update_H=False.", RuntimeWarning, stacklevel=2)
        given = _starting_factor(H, "H", V)
        if (k := model._rank(V, given)) != given.shape[0]:
            raise InvalidInput(f"H has {given.shape[0]} rows, but n_components is {k}")
        terms = given.column_labels if V.column_labels else None
        V, given = conform(V, given, terms, None, absent, "H")
        W, report = model._solve_w(V, given)
        return W, H, report.iterations
