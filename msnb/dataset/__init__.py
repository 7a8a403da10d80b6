"""Data sets, with MindSpore's names. Any other iterable of batches works for training too."""

from msnb.dataset import config, samplers, text, transforms, vision
from msnb.dataset.batching import BatchInfo
from msnb.dataset.cifar import Cifar10Dataset, Cifar100Dataset
from msnb.dataset.digits import load_digits
from msnb.dataset.files import CSVDataset, TextFileDataset
from msnb.dataset.folders import ImageFolderDataset
from msnb.dataset.made_up import FakeImageDataset, RandomDataset, Schema
from msnb.dataset.mnist import FashionMnistDataset, KMnistDataset, MnistDataset
from msnb.dataset.pipeline import Dataset
from msnb.dataset.pipeline import zipped as zip
from msnb.dataset.samplers import *  # noqa: F403
from msnb.dataset.sources import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from msnb.ops.declaring import missing_name

__all__ = [
    "BatchInfo", "CSVDataset", "Cifar10Dataset", "Cifar100Dataset", "Dataset", "FashionMnistDataset",
    "GeneratorDataset", "ImageFolderDataset", "KMnistDataset", "MnistDataset", "NumpySlicesDataset",
    "PaddedDataset", "TextFileDataset", "config", "load_digits", "text", "transforms", "vision", "zip",
    "FakeImageDataset", "RandomDataset", "Schema",
]  # fmt: skip
__all__ += samplers.__all__


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name, __all__)
