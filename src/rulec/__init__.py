"""Learn a small, readable rule from a table and compile it to standalone C."""

from typing import TYPE_CHECKING

from rulec.errors import RulecError

if TYPE_CHECKING:
    from rulec.estimators import RuleClassifier, RuleRegressor, load

__all__ = ["RuleClassifier", "RuleRegressor", "RulecError", "load"]


def __getattr__(name: str) -> object:
    # scikit-learn takes seconds to import, and the CLI does not need it.
    if name not in __all__:
        raise AttributeError(f"module 'rulec' has no attribute {name!r}")
    from rulec import estimators

    return getattr(estimators, name)
