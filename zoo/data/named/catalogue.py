"""The data sets that have a name."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from zoo._utils.cache import data_folder
from zoo.data.arrays.source import array_source
from zoo.data.examples import Source
from zoo.data.named.downloads import obtain
from zoo.data.named.idx import read_idx
from zoo.data.named.omniglot import read_omniglot
from zoo.data.request import Request

_IDX_FILES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}


@dataclass(frozen=True)
class IdxSet:
    name: str
    addresses: tuple[str, ...]
    checksums: tuple[str, ...]
    credit: str
    system_folders: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    ink_box: int | None = None

    def __call__(self, request: Request) -> Source:
        arrays = {}
        for (key, file), checksum in zip(_IDX_FILES.items(), self.checksums, strict=True):
            also = [
                data_folder() / self.name / file,
                *(Path(each, f"{file}.gz") for each in self.system_folders),
            ]
            read = functools.partial(read_idx, sha256=checksum)
            arrays[key] = obtain(self.name, f"{file}.gz", self.addresses, read, also)
        source = array_source(arrays, self.name, replace(request, images=True), ink_box=self.ink_box)
        targets = replace(source.targets, classes=list(self.classes or source.targets.classes))
        return replace(source, targets=targets, credit=self.credit, copies=None)


MNIST = IdxSet(
    "mnist",
    ("https://storage.googleapis.com/cvdf-datasets/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/"),
    (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "MNIST: Yann LeCun, Corinna Cortes and Christopher Burges; CC BY-SA 3.0",
    ink_box=20,
)
FASHION_MNIST = IdxSet(
    "fashion_mnist",
    (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
    (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
    "Fashion-MNIST: Zalando Research; MIT",
    system_folders=("/usr/share/datasets/fashion-mnist",),
    classes=(
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ),
)


def _digits(request: Request) -> Source:
    from sklearn.datasets import load_digits

    digits = load_digits()
    source = array_source(
        {"x": digits.images.astype("uint8"), "y": digits.target}, "digits", replace(request, images=True), ink_box=8
    )
    return replace(
        source, credit="Optical Recognition of Handwritten Digits: E. Alpaydin and C. Kaynak, UCI", copies=None
    )


NAMED: dict[str, Callable[[Request], Source]] = {
    "digits": _digits,
    "mnist": MNIST,
    "fashion_mnist": FASHION_MNIST,
    "omniglot": read_omniglot,
}
