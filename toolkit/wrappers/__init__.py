"""Models as scikit-learn estimators, for pipelines, cross-validation and grid search."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("`toolkit.wrappers` needs scikit-learn: `pip install 'tracefit[sklearn]'`.") from error

from toolkit.wrappers.estimators import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer

__all__ = ["SKLearnClassifier", "SKLearnRegressor", "SKLearnTransformer"]
