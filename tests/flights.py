"""The two real streams in ../shared/data, and the matrices that they must give."""

import csv
import gzip
import json
import random


def split(folder, name):
    """Prediction and outcome messages, each shuffled. Outcomes name no model."""
    with gzip.open(folder / name, "rt") as file:
        rows = list(csv.DictReader(file))
    fields = ("id", "timestamp", "model", "prediction", "score", "origin")
    predictions = [{key: row[key] for key in fields} | {"score": float(row["score"])} for row in rows]
    labelled = {row["id"]: row for row in rows if row["label"]}.values()
    outcomes = [{"id": r["id"], "label": r["label"], "timestamp": r["label_timestamp"]} for r in labelled]
    for messages in (predictions, outcomes):
        random.Random(0).shuffle(messages)
    return predictions, outcomes


def assert_expected(metrics, folder, name):
    stream = json.loads((folder / "expected.json").read_text())["streams"][name]
    classes = stream["classes"]
    for model, expected in stream["models"].items():
        matrix = expected["confusion_matrix"]
        cells = {(a, p): matrix[i][j] for i, a in enumerate(classes) for j, p in enumerate(classes)}
        assert metrics.cells(model=model) == cells
        assert abs(metrics.value("mccmon_mcc", model=model, window="all") - expected["mcc"]) < 1e-11
        for origin, part in expected["by_origin"].items():
            labels = {"model": model, "window": "all", "slice": "origin", "slice_value": origin}
            assert metrics.value("mccmon_slice_pairs", **labels) == part["labelled"]
            assert abs(metrics.value("mccmon_slice_mcc", **labels) - part["mcc"]) < 1e-11
