"""Data sets, with MindSpore's names. Any other iterable of batches works for training too."""

from msnb.dataset import config, text, transforms, vision
from msnb.dataset.digits import load_digits
from msnb.dataset.mnist import MnistDataset
from msnb.dataset.pipeline import Dataset
from msnb.dataset.sources import GeneratorDataset, NumpySlicesDataset
from msnb.ops.declaring import missing_name

__all__ = [
    "Dataset", "GeneratorDataset", "MnistDataset", "NumpySlicesDataset",
    "config", "load_digits", "text", "transforms", "vision",
]  # fmt: skip


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name, __all__)
