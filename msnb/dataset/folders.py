"""A folder of images, with a folder in it for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from msnb.dataset import decoding
from msnb.dataset.pipeline import Facts
from msnb.dataset.rows import Row, file_bytes, integer, refuse
from msnb.dataset.samplers import Population, chosen_sampler
from msnb.dataset.sources import IndexedDataset, Order
from msnb.dataset.workers import Workers
from msnb.ir.callers import warn
from msnb.nn.arguments import flag

_SUFFIXES = tuple(".jpg .jpeg .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .pbm".split())
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}


class ImageFolderDataset(IndexedDataset):
    """The columns "image" and "label", int32, from a folder with a folder of images for each class.

    The classes are numbered in the order of their names, or by `class_indexing`, which also chooses them.
    An image is its file's bytes or, with `decode`, uint8[height, width, 3]. `decrypt` reads a file's bytes,
    given its path. Hidden files are passed over, and anything else that is no image gets a warning.
    """

    def __init__(
        self, dataset_dir: str | os.PathLike[str], num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, sampler: Order = None,
        extensions: Sequence[str] | None = None, class_indexing: Mapping[str, int] | None = None,
        decode: bool = False, num_shards: int | None = None, shard_id: int | None = None, cache: None = None,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        flag("decode", decode)
        order = chosen_sampler(num_samples, shuffle, sampler, num_shards, shard_id)
        root = Path(dataset_dir).absolute()
        classes = _classes_in(root, class_indexing)
        paths, labels = _images_in(root, classes, extensions, decrypt is not None)

        def row_at(index: int) -> Row:
            path = paths[index]
            image = file_bytes(Path(path).read_bytes() if decrypt is None else decrypt(path), path)
            return np.array(decoding.decoded(image)) if decode else image, np.array(labels[index], np.int32)

        super().__init__(
            ["image", "label"],
            row_at,
            Population(len(paths), np.array(labels)),
            order,
            Workers.asked_for(num_parallel_workers, users_code=decrypt is not None),
            Facts(classes=classes, class_count=len(classes)),
        )


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """In the order of their names, without what editors, archives and file managers leave about."""
    with os.scandir(folder) as entries:
        kept = [each for each in entries if each.name[0] != "." and each.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def _classes_in(root: Path, class_indexing: Mapping[str, int] | None) -> dict[str, int]:
    names = [entry.name for entry in _entries(root) if entry.is_dir()]
    if not names:
        raise ValueError(
            f"{root} has no folders. It needs one for each class, with that class's images in it"
        )
    if not class_indexing:
        return {name: label for label, name in enumerate(names)}
    if missing := [name for name in class_indexing if name not in names]:
        raise ValueError(f"`class_indexing` has {missing[0]!r}, but {root} has only the folders {names}")
    return {
        name: integer("class_indexing", class_indexing[name], -(2**31)) for name in sorted(class_indexing)
    }


def _images_in(
    root: Path, classes: Mapping[str, int], extensions: Sequence[str] | None, are_encrypted: bool
) -> tuple[list[str], list[int]]:
    listed = [extensions] if isinstance(extensions, str) else extensions or ()
    suffixes = tuple("." + each.lower().lstrip(".") for each in listed)
    paths, labels = list[str](), list[int]()
    left_out = [
        f"{entry.path} is in no class's folder"
        for entry in _entries(root)
        if entry.name.lower().endswith(suffixes or _SUFFIXES) and not entry.is_dir()
    ]
    for name, label in classes.items():
        before = len(paths)
        for entry in _entries(root / name):
            if entry.is_dir():
                left_out.append(f"{entry.path} is a folder inside a class's folder")
            elif entry.name.lower().endswith(suffixes) if suffixes else are_encrypted or _is_image(entry):
                paths.append(entry.path)
                labels.append(label)
            elif not suffixes:
                left_out.append(f"{entry.path} is not an image that can be read")
        if len(paths) == before:
            left_out.append(f"{root / name} has no images")
    report = "; ".join(left_out[:3]) + (f"; and {len(left_out) - 3} more" if len(left_out) > 3 else "")
    if not paths:
        ending = f" that end in {', '.join(suffixes)}" if suffixes else ""
        raise ValueError(f"the folders in {root} have no images{ending}: {report}")
    if left_out:
        warn(f"ImageFolderDataset: {report}")
    return paths, labels


def _is_image(entry: os.DirEntry[str]) -> bool:
    """A file that is called an image counts as one, so that a damaged one is an error and not a gap."""
    if entry.name.lower().endswith(_SUFFIXES):
        return True
    if not entry.is_file():
        return False
    try:
        with decoding.opened(entry.path):
            return True
    except (OSError, ValueError):
        return False
