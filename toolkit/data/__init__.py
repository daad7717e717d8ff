"""Input pipelines, with the API of `tf.data`. A function given to `map` runs eagerly, on real values."""

from toolkit.data.dataset import Dataset, DatasetSpec
from toolkit.data.iterator import Iterator, NumpyIterator
from toolkit.data.options import Options
from toolkit.data.plan import AUTOTUNE
from toolkit.data.plan import INFINITE as INFINITE_CARDINALITY
from toolkit.data.plan import UNKNOWN as UNKNOWN_CARDINALITY
