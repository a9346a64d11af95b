"""The data sets that a spec can name."""

import os
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from graphc_runtime.data.containers import NamedArrays
from graphc_runtime.data.readers import DataSource, TableSource, open_source
from graphc_runtime.data.readers.array_files import read_array
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted, shown, suggestion

type Part = Literal["train", "t10k"]

TABLES = {"iris": "species", "penguins": "species"}
"""The tables that ship in the package, each with its usual target."""


class Download(Struct, frozen=True):
    url: str
    md5: dict[str, str]
    """Each file's published checksum."""


IMAGES = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion_mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
}


def open_dataset(name: str, part: Part) -> DataSource:
    if name in TABLES:
        return TableSource(table_path(name))
    if name not in IMAGES:
        raise GraphcError(f"graphc has no dataset {quoted(name)}; {suggestion(name, [*TABLES, *IMAGES])}")
    images, labels = images_and_labels(name, part)
    return NamedArrays(name, {"x": images, "target": labels})


def open_new(x: Any) -> DataSource:
    """Opens data for a trained model. The name of a data set stands for its test set."""
    if isinstance(x, str | os.PathLike) and str(x) in (*TABLES, *IMAGES) and not Path(x).is_file():
        return open_dataset(str(x), "t10k")
    return open_source(x)


def table_path(name: str) -> Path:
    return Path(__file__).parent / "bundled" / f"{name}.csv"


def images_and_labels(name: str, part: Part) -> tuple[Array, Array]:
    images, labels = (read_array(_file(name, f"{part}-{kind}-ubyte.gz")) for kind in ("images-idx3", "labels-idx1"))
    return images[..., None], labels


def _file(name: str, file: str) -> Path:
    """The user's own copy, gzipped or not, or else a copy that is downloaded once."""
    if folder := os.environ.get("GRAPHC_DATA"):
        for path in (Path(folder, name, file).with_suffix(""), Path(folder, name, file)):
            if path.exists():
                return path
    from graphc_runtime.execution import cache

    path = cache.folder().with_name("datasets") / name / file
    if not path.exists():  # A download gets this name only after its checksum has been verified.
        _download(name, path)
    return path


def _download(name: str, path: Path) -> None:
    import pooch

    source = IMAGES[name]
    try:
        path.parents[2].mkdir(mode=0o700, parents=True, exist_ok=True)
        pooch.retrieve(source.url + path.name, f"md5:{source.md5[path.name]}", path.name, path.parent)
    except (OSError, ValueError) as error:
        raise GraphcError(
            f"cannot download {source.url}{path.name}: {shown(error, 200)}\n"
            f"help: put the four files of {name} in $GRAPHC_DATA/{name}/"
        ) from error
