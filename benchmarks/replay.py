"""Times `mccmon replay` beside pandas, NannyML and Evidently. Each is a whole process, imports included."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from benchmarks import peers
from benchmarks.meter import print_heading, print_row

# Evidently leans on names that pandas 3 has dropped.
EVIDENTLY = ("evidently==0.7.23", "pandas==2.2.3")
BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(peers.CACHE / "bytecode")}
"""Everyone starts from compiled modules, however they were installed."""
SCRIPT = Path(__file__).parent / "contestants" / "tables.py"
START, HOUR = 1_767_225_600_000_000, 3_600_000_000


def traffic(rows, days):
    """Two models predict each id. Nine labels in ten come, three hours later on average."""
    rng, ids = np.random.default_rng(rows), rows // 2
    made = np.sort(rng.integers(START, START + days * 24 * HOUR, ids)) // 1_000
    known = made + rng.exponential(3 * HOUR // 1_000, ids).astype(np.int64)
    label, silent = rng.random(ids) < 0.2, rng.random(ids) < 0.1
    names = pa.array(rng.permutation(ids) + 10**9).cast(pa.string())
    decisions = pa.table(
        {
            "id": pc.binary_join_element_wise("txn", names, "-"),
            "timestamp": pa.array(made, pa.timestamp("ms", "UTC")),
            "label": pa.array(label.astype(np.int64), mask=silent),
            "label_timestamp": pa.array(known, pa.timestamp("ms", "UTC"), mask=silent),
        }
    )
    score = (1 / (1 + np.exp(1.5 - 2.5 * label.repeat(2) - rng.normal(size=2 * ids)))).round(4)
    return (
        decisions.take(np.arange(ids).repeat(2))
        .append_column("model", pa.array(["champion", "challenger"]).take(np.arange(2 * ids) % 2))
        .append_column("prediction", pa.array((score >= 0.5).astype(np.int64)))
        .append_column("score", pa.array(score))
    ), decisions.drop_null().drop_columns("timestamp").sort_by("label_timestamp")


def write_files(folder, rows, days):
    table, outcomes = traffic(rows, days)
    parquet.write_table(table, folder / "rows.parquet")
    plain = csv.WriteOptions(quoting_style="none")
    csv.write_csv(table.drop_columns(["label", "label_timestamp"]), folder / "predictions.csv", plain)
    csv.write_csv(outcomes, folder / "outcomes.csv", plain)


def measure(command):
    """What it printed, and its seconds by the clock, its CPU seconds and its peak memory in MB."""
    start, environment = time.perf_counter(), os.environ | peers.NO_TELEMETRY | BYTECODE
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    cost = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    return json.loads(output.splitlines()[-1]), cost


def mcc_of(output):
    if "tasks" not in output:
        return output["mcc"]
    return {model["name"]: model["windows"]["all"]["mcc"]["value"] for model in output["tasks"][0]["models"]}


def race(title, files, rivals, rows, rounds):
    """Print the medians of alternating rounds, once all give the same MCCs."""
    commands = {"mccmon": [sys.executable, "-m", "mccmon", "replay", "--format", "json", *files]}
    commands |= {name: [python, "-P", SCRIPT, name, *files] for name, python in rivals.items()}
    # The first round is not counted: it compiles, and fills the page cache.
    _, *laps = [{name: measure(command) for name, command in commands.items()} for _ in range(1 + rounds)]
    expected, own = mcc_of(laps[0]["mccmon"][0]), None
    print()
    print_heading(title, "seconds", "CPU seconds", "of which imports", "MB", "rows a second", "CPU ratio")
    for name in commands:
        output = laps[0][name][0]
        if not all(math.isclose(mcc_of(output)[model], mcc, abs_tol=1e-6) for model, mcc in expected.items()):
            raise SystemExit(f"{name} gives {mcc_of(output)} and mccmon {expected}")
        seconds, cpu, memory = map(statistics.median, zip(*(lap[name][1] for lap in laps), strict=True))
        imports = f"{laps[0][name][1][1] - output['seconds']:.1f}" if "seconds" in output else ""
        own = own or cpu
        figures = f"{seconds:.2f}", f"{cpu:.2f}", imports, f"{memory:,.0f}", f"{rows / seconds:,.0f}"
        print_row(name, *figures, f"{cpu / own:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round of a million rows, and pandas only")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=30, help="alerts are looked at as this time passes")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rows, rounds = (1_000_000, 1) if arguments.quick else (arguments.rows, arguments.rounds)
    heavy = {} if arguments.quick else {"nannyml": peers.NANNYML, "evidently": EVIDENTLY}
    rivals = {name: peers.python_with(name, requirements) for name, requirements in heavy.items()}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parquet_file, csv_files = (
            [folder / "rows.parquet"],
            [folder / "predictions.csv", folder / "outcomes.csv"],
        )
        # Linux counts a parent's peak memory as its child's, so the data is made elsewhere.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files, folder, rows, arguments.days).result()
        race(f"{rows:,} Parquet rows", parquet_file, rivals, rows, rounds)
        race(f"{rows:,} CSV predictions", csv_files, {"pandas": sys.executable}, rows, rounds)


if __name__ == "__main__":
    main()
