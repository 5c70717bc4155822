"""The error of MCC estimated from scores, beside that of NannyML's CBPE, on the flights stream.

Both learn from the same first days and estimate the same chunks. The file runs twice: as the benchmark,
and as a script in NannyML's own environment, which has no mccmon. So each half makes its own imports.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

FLIGHTS = Path(__file__).parents[2] / "shared" / "data" / "flights_delay.csv.gz"
REFERENCE_DAYS = (7, 14, 21)
CHUNK = 1000


def trials(path, quick):
    """Each model's reference rows, and the whole chunks that follow them."""
    flights = pd.read_csv(path, parse_dates=["timestamp"]).dropna(subset="label").astype({"label": int})
    day = (flights.timestamp - flights.timestamp.min()).dt.days
    for days in REFERENCE_DAYS[:1] if quick else REFERENCE_DAYS:
        for model in sorted(flights.model.unique()):
            own = flights.model == model
            reference, later = flights[own & (day < days)], flights[own & (day >= days)]
            yield model, days, reference, later.iloc[: len(later) // CHUNK * CHUNK]


def cbpe_matrices(reference, later):
    import nannyml

    cbpe = nannyml.CBPE(
        y_pred_proba="score",
        y_pred="prediction",
        y_true="label",
        metrics=["confusion_matrix"],
        chunk_size=CHUNK,
        problem_type="classification_binary",
    )
    cbpe.fit(reference.reset_index(drop=True))
    table = cbpe.estimate(later.drop(columns="label").reset_index(drop=True)).filter("analysis").to_df()
    cells = ("true_negative", "false_positive", "false_negative", "true_positive")
    return np.column_stack([table[cell, "value"] for cell in cells]).reshape(-1, 2, 2).tolist()


def our_estimate(reference, chunk):
    from mccmon.stats.estimate import Scored, estimate, score_bins
    from mccmon.stats.matrices import Matrices

    def scored(rows, actual):
        ones = np.ones(len(rows))
        cells = Matrices(1, np.zeros(len(rows), int), actual, rows.prediction.to_numpy(), ones, ones, ones)
        return Scored(cells, score_bins(rows.score.to_numpy(np.float32)))

    unknown = np.zeros(len(chunk), int)
    return estimate(scored(reference, reference.label.to_numpy()), scored(chunk, unknown)).item()


def compare(path, quick):
    from benchmarks import peers
    from mccmon import mcc

    flags = ["--peer", *["--quick"] * quick]
    printed = peers.run("nannyml", peers.NANNYML, Path(__file__), path, *flags)
    print("| model | reference | chunks | mccmon | CBPE | the reference's MCC |\n|---|---|---|---|---|---|")
    everything = []
    for (model, days, reference, later), cbpe in zip(trials(path, quick), json.loads(printed), strict=True):
        usual, errors = mcc(reference.label, reference.prediction), []
        for start, matrix in zip(range(0, len(later), CHUNK), cbpe, strict=True):
            chunk = later.iloc[start : start + CHUNK]
            guesses = np.array([our_estimate(reference, chunk), mcc(confusion=matrix), usual])
            errors.append(abs(guesses - mcc(chunk.label, chunk.prediction)))
        print_row(f"{model} | {days} days", errors)
        everything += errors
    print_row("all | ", everything)


def print_row(name, errors):
    print(f"| {name} | {len(errors)} |", *(f"{mean:.4f} |" for mean in np.mean(errors, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", nargs="?", type=Path, default=FLIGHTS)
    parser.add_argument("--quick", action="store_true", help="only the shortest reference")
    parser.add_argument("--peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.flights.is_file():
        parser.error(f"{options.flights} is missing. Give the path of flights_delay.csv.gz.")
    if options.peer:
        json.dump(
            [cbpe_matrices(*rows) for _, _, *rows in trials(options.flights, options.quick)], sys.stdout
        )
    else:
        compare(options.flights, options.quick)


if __name__ == "__main__":
    main()
