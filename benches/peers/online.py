"""River's classifiers on Elec2, row by row: `online.py ELEC2_CSV [NAME...]`.

It prints each one's accuracy and rows per second as JSON.
"""

import csv
import json
import sys
import time
from collections.abc import Callable, Hashable

from river import base, forest, linear_model, naive_bayes, tree

CLASSIFIERS: dict[str, Callable[[], base.Classifier]] = {
    "GaussianNB": naive_bayes.GaussianNB,
    "LogisticRegression": linear_model.LogisticRegression,
    "Perceptron": linear_model.Perceptron,
    "PAClassifier": linear_model.PAClassifier,
    "ALMAClassifier": linear_model.ALMAClassifier,
    "HoeffdingTree": tree.HoeffdingTreeClassifier,
    "HoeffdingAdaptiveTree": lambda: tree.HoeffdingAdaptiveTreeClassifier(seed=1),
    "AdaptiveRandomForest": lambda: forest.ARFClassifier(seed=1),
}


def main(path: str, *names: str) -> None:
    rows: list[tuple[dict[Hashable, float], bool]] = []
    with open(path) as file:
        for cells in csv.DictReader(file):
            label = cells.pop("class") == "1"
            rows.append(({name: float(cell) for name, cell in cells.items()}, label))

    figures = {}
    for name in names or CLASSIFIERS:
        model, correct, started = CLASSIFIERS[name](), 0, time.perf_counter()
        for features, label in rows:
            correct += model.predict_one(features) == label
            model.learn_one(features, label)
        rate = len(rows) / (time.perf_counter() - started)
        figures[name] = {"accuracy": correct / len(rows), "rate": rate}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
