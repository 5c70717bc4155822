"""`mccmon replay` beside its peers, its memory, and its first run. Each is a whole process, with imports."""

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
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from benchmarks import peers
from benchmarks.meter import cpu_of_ended_children, print_heading, print_row

# Evidently leans on names that pandas 3 has dropped.
HEAVY_PEERS = {"nannyml": peers.NANNYML, "evidently": ("evidently==0.7.23", "pandas==2.2.3")}
REPLAY = sys.executable, "-m", "mccmon", "replay", "--format", "json"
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
    """One file with both models and their labels. And, apart, one model's predictions and the outcomes."""
    table, outcomes = traffic(rows, days)
    parquet.write_table(table, folder / "rows.parquet")
    predictions = table.take(np.arange(0, len(table), 2)).drop_columns(["label", "label_timestamp"])
    for name, side in {"predictions": predictions, "outcomes": outcomes}.items():
        shuffled = side.take(np.random.default_rng(1).permutation(len(side)))
        for stem, its_rows in {name: side, f"shuffled-{name}": shuffled}.items():
            parquet.write_table(its_rows, folder / f"{stem}.parquet")
            csv.write_csv(its_rows, folder / f"{stem}.csv", csv.WriteOptions(quoting_style="none"))


@contextmanager
def written(rows, days):
    with tempfile.TemporaryDirectory() as name:
        # Linux counts a parent's peak memory as its child's, so the data is made elsewhere.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files, Path(name), rows, days).result()
        yield Path(name)


def sides(folder, form):
    """`form` is such as `shuffled-*.csv`."""
    return [folder / form.replace("*", side) for side in ("predictions", "outcomes")]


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


def require_same(name, output, expected):
    if not all(math.isclose(mcc_of(output)[model], mcc, abs_tol=1e-6) for model, mcc in expected.items()):
        raise SystemExit(f"{name} gives {mcc_of(output)}, and not {expected}")


def race(title, files, rivals, rows, rounds):
    """Print the medians of alternating rounds, once all give the same MCCs."""
    commands = {"mccmon": [*REPLAY, *files]}
    commands |= {name: [python, "-P", SCRIPT, name, *files] for name, python in rivals.items()}
    # The first round is not counted: it compiles, and fills the page cache.
    _, *laps = [{name: measure(command) for name, command in commands.items()} for _ in range(1 + rounds)]
    expected, own = mcc_of(laps[0]["mccmon"][0]), None
    print()
    print_heading(title, "seconds", "CPU seconds", "of which imports", "MB", "rows a second", "CPU ratio")
    for name in commands:
        output = laps[0][name][0]
        require_same(name, output, expected)
        seconds, cpu, memory = map(statistics.median, zip(*(lap[name][1] for lap in laps), strict=True))
        imports = f"{laps[0][name][1][1] - output['seconds']:.1f}" if "seconds" in output else ""
        own = own or cpu
        figures = f"{seconds:.2f}", f"{cpu:.2f}", imports, f"{memory:,.0f}", f"{rows / seconds:,.0f}"
        print_row(name, *figures, f"{cpu / own:.2f}")


def races(rows, days, rounds, rivals):
    pandas = {"pandas": sys.executable}
    with written(rows, days) as folder:
        race(f"{rows // 2:,} ids, two Parquet files", sides(folder, "*.parquet"), pandas, rows // 2, rounds)
        race(f"{rows // 2:,} ids, two CSV files", sides(folder, "*.csv"), pandas, rows // 2, rounds)
        if rivals:
            race(f"{rows:,} labelled Parquet rows", [folder / "rows.parquet"], rivals, rows, rounds)


def memory(rows, days):
    """The join holds a day's ids and a few more, so it forgets old ones and never has to sample."""
    forms = "*.parquet", "shuffled-*.parquet", "*.csv", "shuffled-*.csv"
    print_heading("ids", "MB of CSV", *(f"{form}: MB, CPU seconds" for form in forms))
    for ids in (rows // 20, rows // 2):
        with written(2 * ids, days) as folder:
            settings = {"tasks": {"default": {"join": {"max_memory": "32MiB", "horizon": "2d"}}}}
            (folder / "mccmon.yaml").write_text(json.dumps(settings))
            runs = [
                measure([*REPLAY, "--config", folder / "mccmon.yaml", *sides(folder, form)]) for form in forms
            ]
            expected = measure([sys.executable, "-P", SCRIPT, "pandas", *sides(folder, forms[0])])[0]
            for output, _ in runs:
                require_same("mccmon", output, mcc_of(expected))
            size = sum(file.stat().st_size for file in sides(folder, "*.csv")) / 1e6
        print_row(f"{ids:,}", f"{size:,.0f}", *(f"{peak:,.0f}, {cpu:.1f}" for _, (_, cpu, peak) in runs))


def first_run():
    """From `pip install` in a new environment, with nothing compiled before."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        (folder / "rows.csv").write_text("id,prediction,label\n1,1,1\n2,0,0\n3,1,0\n")
        install = [folder / "bin/pip", "install", "--quiet", Path(__file__).parents[1]]
        replay = [folder / "bin/mccmon", "replay", folder / "rows.csv"]
        print_heading("", "seconds", "CPU seconds")
        for title, command in {
            "pip install": install,
            "first replay": replay,
            "second replay": replay,
        }.items():
            start, before = time.perf_counter(), cpu_of_ended_children()
            environment = os.environ | {
                "NUMBA_CACHE_DIR": str(folder / ("built" if command is install else "run"))
            }
            subprocess.run(command, env=environment, check=True, capture_output=True)
            print_row(title, f"{time.perf_counter() - start:.1f}", f"{cpu_of_ended_children() - before:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["peers", "memory", "first-run"], default="peers")
    parser.add_argument(
        "--peers", nargs="*", choices=[*HEAVY_PEERS], default=[*HEAVY_PEERS], help="beside pandas"
    )
    parser.add_argument("--rows", type=int, default=10_000_000, help="two for each id")
    parser.add_argument("--days", type=int, default=30, help="alerts are evaluated as this time passes")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.part == "peers":
        rivals = {name: peers.python_with(name, HEAVY_PEERS[name]) for name in arguments.peers}
        races(arguments.rows, arguments.days, arguments.rounds, rivals)
    elif arguments.part == "memory":
        memory(arguments.rows, arguments.days)
    else:
        first_run()


if __name__ == "__main__":
    main()
