"""Measures graphc on tables, as whole commands with a warm cache.

`scores` sets `init` and `train` beside scikit-learn's MLP, over five splits. `large` sets `train` and `predict` on a
large CSV beside pandas.

Needs scikit-learn and pandas. The data sets that scikit-learn does not bundle are read from $GRAPHC_DATA.
"""

import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.processes import python
from benchmarks.reading import write_table

SPLITS = 5
FILES = {
    "titanic": ("titanic/titanic.csv", "Survived", "classification", {}),
    "penguins": ("penguins/penguins.csv", "species", "classification", {}),
    "wine_quality": ("wine_quality/winequality-red.csv", "quality", "regression", {"sep": ";"}),
    "california_housing": ("california_housing/housing.csv", "median_house_value", "regression", {}),
    "air_quality": (
        "air_quality/AirQualityUCI.csv",
        "CO(GT)",
        "regression",
        {"sep": ";", "decimal": ",", "na_values": -200},
    ),
}
BUNDLED = {
    "iris": "classification",
    "wine": "classification",
    "breast_cancer": "classification",
    "digits": "classification",
    "diabetes": "regression",
}
INIT = "init train.csv -o spec.yaml --force --target"
TRAIN = "train spec.yaml -o model.safetensors"
IDENTIFIERS = ["PassengerId", "Name", "Ticket", "Cabin"]


def problems() -> Iterator[tuple[str, pd.DataFrame, str, str]]:
    """A name, a frame, its target and its task."""
    for name, (path, target, task, dialect) in FILES.items() if "GRAPHC_DATA" in os.environ else ():
        frame = pd.read_csv(Path(os.environ["GRAPHC_DATA"], path), **dialect)
        yield name, frame.dropna(subset=target).dropna(how="all", axis=1), target, task
    for name, task in BUNDLED.items():
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
        labels = {"target": "class " + frame["target"].astype(str)} if task == "classification" else {}
        yield name, frame.assign(**labels), "target", task
    x, y = datasets.make_friedman1(10_000, noise=1, random_state=0)
    yield "friedman", pd.DataFrame(x).add_prefix("x").assign(target=y), "target", "regression"
    x, y = datasets.make_classification(20_000, 30, n_informative=12, flip_y=0.05, random_state=0)
    yield "clusters", pd.DataFrame(x).add_prefix("x").assign(target=y), "target", "classification"


def split(frame: pd.DataFrame, target: str, task: str, seed: int) -> list[pd.DataFrame]:
    classes = frame[target] if task == "classification" else None
    return train_test_split(frame, test_size=0.2, random_state=seed, stratify=classes)


def scikit_learn(train: pd.DataFrame, test: pd.DataFrame, target: str, task: str, seed: int) -> tuple[float, float]:
    """The test score, and the seconds that fitting took."""
    x = train.drop(columns=[target, *IDENTIFIERS], errors="ignore")
    numeric = list(x.select_dtypes("number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in x if name not in numeric]),
    )
    regressor = TransformedTargetRegressor(MLPRegressor(random_state=seed), transformer=StandardScaler())
    model = make_pipeline(columns, MLPClassifier(random_state=seed) if task == "classification" else regressor)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, train[target])
    seconds = time.perf_counter() - start
    return model.score(test[list(x)], test[target]), seconds


def graphc(folder: Path, command: str, *arguments: str) -> tuple[str, float, float]:
    return python(folder, "-m", "graphc", *command.split(), *arguments)


def init_and_train(folder: Path, train: pd.DataFrame, test: pd.DataFrame, target: str) -> float:
    """The test score."""
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    graphc(folder, INIT, target)
    result = json.loads(graphc(folder, f"{TRAIN} --set data.test=test.csv --json")[0])["test"]
    return result.get("accuracy", result.get("r2"))


def scores(folder: Path, names: list[str]) -> None:
    print("| Data | Score | graphc | scikit-learn | `init` | `train` | scikit-learn's `fit` |\n" + "|---" * 7 + "|")
    for name, frame, target, task in problems():
        if names and name not in names:
            continue
        splits = [split(frame, target, task, seed) for seed in range(SPLITS)]
        ours = [init_and_train(folder, *parts, target) for parts in splits]
        init, train = zip(*((graphc(folder, INIT, target)[1], graphc(folder, TRAIN)[1]) for _ in range(3)), strict=True)
        theirs, fit = zip(*(scikit_learn(*parts, target, task, i) for i, parts in enumerate(splits)), strict=True)
        cells = [name, "accuracy" if task == "classification" else "R²", f"{mean(ours):.3f}", f"{mean(theirs):.3f}"]
        print("|", " | ".join(cells + [f"{median(seconds):.2f} s" for seconds in (init, train, fit)]), "|", flush=True)


def large(folder: Path, sizes: list[str]) -> None:
    print(
        "| Rows | `train` | `predict` | pandas | Ratio | Peak of `train` | Of `predict` | Of pandas |\n"
        + "|---" * 8
        + "|"
    )
    peer = "import pandas; pandas.read_csv('large.csv')[['y']].to_csv('out.csv', index=False)"
    for rows in map(int, sizes or ["200000", "2000000"]):
        write_table(folder / "large.csv", rows)
        graphc(folder, "init large.csv --target y -o spec.yaml --force")
        rounds = [
            (
                graphc(folder, "train spec.yaml --set train.epochs=1 -o model.safetensors")[1:],
                graphc(folder, "predict model.safetensors large.csv -o out.csv")[1:],
                python(folder, "-c", peer)[1:],
            )
            for _ in range(4)
        ]
        seconds, peaks = np.median(rounds[1:], axis=0).T
        cells = [f"{rows:,}", *(f"{value:.2f} s" for value in seconds), f"{seconds[:2].sum() / seconds[2]:.2f}"]
        print("|", " | ".join(cells + [f"{peak:.0f} MB" for peak in peaks]), "|", flush=True)
