"""Reading an estimator's components as topics."""

from abc import ABC, abstractmethod
from typing import Any, Self

from ._apply import Floats
from ._names import Names, TermLabels
from ._pickling import Versioned
from ._results import Factorization, FilePath, RankingName, Terms


class TopicMethods(Versioned, ABC):
    """Those of a Factorization. An estimator keeps no W, so its documents are those of X."""

    component_labels_: list[str] | None

    @abstractmethod
    def _result(self, X: Any = None) -> Factorization: ...

    def set_names(self, names: Names) -> Self:
        """Names the components until the next fit, for `save`, pickles, plots and data frames.

        `names` has one for each, or maps some components' numbers, from 1, to names. "" is none.
        """
        self.component_labels_ = self._result().with_names(names).component_labels
        return self

    def top_terms(
        self,
        count: int = 10,
        labels: TermLabels | None = None,
        *,
        by: RankingName = "distinctiveness",
    ) -> list[Terms]:
        """For each component, the columns that set it apart, or its largest, and their shares.

        `labels` is in the columns' order, or is a mapping such as a vectorizer's ``vocabulary_``.
        """
        return self._result().top_terms(count, labels, by=by)

    def top_documents(self, X: Any, count: int = 5) -> list[Terms]:
        """For each component, the rows of X that best stand for it, and its share of each."""
        return self._result(X).top_documents(count)

    def coherence(self, X: Any, count: int = 10, *, by: RankingName = "distinctiveness") -> Floats:
        """For each component, how often its top terms meet in X's rows: NPMI, from -1 to 1."""
        return self._result().coherence(X, count, by=by)

    def save_report(
        self,
        file: FilePath,
        X: Any = None,
        *,
        labels: TermLabels | None = None,
        count: int = 10,
        examples: int = 5,
        by: RankingName = "distinctiveness",
    ) -> None:
        """Writes one HTML page. With X, it also has documents, proportions and coherence."""
        self._result(X).save_report(file, X, labels=labels, count=count, examples=examples, by=by)
