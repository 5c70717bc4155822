"""The nearest that each peer comes to a replay. Prints the seconds after imports, and each model's MCC."""

import json
import math
import sys
import time

import pandas as pd


def with_pandas():
    """Merge by id, and count each model's pairs by day. MCC comes from those few counts."""
    from sklearn.metrics import matthews_corrcoef

    def read(file, columns):
        if file.endswith(".parquet"):
            return pd.read_parquet(file, columns=columns)
        return pd.read_csv(file, usecols=columns, engine="pyarrow")

    def of_counts(cells):
        return matthews_corrcoef(cells.label, cells.prediction, sample_weight=cells["size"])

    def job(predictions, outcomes):
        predictions = read(predictions, ["id", "timestamp", "model", "prediction"])
        pairs = predictions.merge(read(outcomes, ["id", "label"]), on="id")
        pairs["day"] = pairs.timestamp.dt.floor("D")
        cells = pairs.groupby(["model", "day", "label", "prediction"], as_index=False).size()
        print(cells.groupby(["model", "day"]).apply(of_counts).to_json())
        return cells.groupby("model").apply(of_counts).to_dict()

    return job


def labelled(file):
    """Neither of these two joins, so they get rows that hold both sides."""
    rows = pd.read_parquet(file, columns=["model", "prediction", "score", "label", "label_timestamp"])
    return rows.dropna().astype({"label": int}).groupby("model")


def mcc(tp, tn, fp, fn):
    """Neither has MCC, so it comes from their confusion counts."""
    tp, tn, fp, fn = map(float, (tp, tn, fp, fn))
    return (tp * tn - fp * fn) / math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


def with_nannyml():
    """Confusion counts for each day, with alerts against the first tenth."""
    import nannyml

    def one(rows):
        rows = rows.assign(label_timestamp=rows.label_timestamp.dt.tz_localize(None)).reset_index(drop=True)
        calculator = nannyml.PerformanceCalculator(
            metrics=["confusion_matrix"],
            y_true="label",
            y_pred="prediction",
            y_pred_proba="score",
            timestamp_column_name="label_timestamp",
            problem_type="classification_binary",
            chunk_period="D",
        ).fit(rows[: len(rows) // 10])
        days = calculator.calculate(rows).filter(period="analysis").to_df()
        cells = "true_positive", "true_negative", "false_positive", "false_negative"
        return mcc(*(days[cell, "value"].sum() for cell in cells))

    return lambda file: {model: one(rows) for model, rows in labelled(file)}


def with_evidently():
    """One report over all rows, without windows."""
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.metrics import TNR, TPR

    def one(rows):
        task = BinaryClassification(target="label", prediction_labels="prediction")
        definition = DataDefinition(classification=[task], categorical_columns=["label", "prediction"])
        data = Dataset.from_pandas(rows[["label", "prediction"]], definition)
        tpr, tnr = (metric["value"] for metric in Report([TPR(), TNR()]).run(data).dict()["metrics"])
        share = rows.label.mean()
        return mcc(tpr * share, tnr * (1 - share), (1 - tnr) * (1 - share), (1 - tpr) * share)

    return lambda file: {model: one(rows) for model, rows in labelled(file)}


if __name__ == "__main__":
    job = {"pandas": with_pandas, "nannyml": with_nannyml, "evidently": with_evidently}[sys.argv[1]]()
    start = time.process_time()
    result = job(*sys.argv[2:])
    print(json.dumps({"seconds": time.process_time() - start, "mcc": result}))
