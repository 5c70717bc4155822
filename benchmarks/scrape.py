"""How long a scrape of 50,000 series takes, what an idle server costs, and how soon the page loads.

python -m benchmarks.scrape [--quick] [--page]
"""

import argparse
import threading
import time
from contextlib import contextmanager
from statistics import median
from urllib.request import urlopen

from mccmon.base.time import SECOND
from mccmon.export.page.render import render_report
from mccmon.export.server import Server
from tests.export.scenes import as_daemon, fleet, snapshot_of
from tests.parts.chromium import chromium
from tests.timeline import pair

SHAPES = {
    "2 models": {"models": 2},
    "50 models, 100 slice values": {"models": 50, "slice_values": 100, "size": 20_000, "hours": 2},
    "1,000 models": {"models": 1000, "size": 500, "hours": 2},
    "20 models, 20 classes": {"models": 20, "classes": 20, "size": 20_000, "hours": 2},
    "3 models, 1,000 classes": {"models": 3, "classes": 1000, "size": 100_000, "hours": 2},
}

# When each part has first been painted, in milliseconds since the visit began.
WATCH_APPEARANCES = """
window.appearances = ["h1", "#trend-chart.drawn"].map((part) => new Promise((seen) => {
  const painted = () => setTimeout(() => seen(performance.now()));
  const look = () => (document.querySelector(part) ? painted() : requestAnimationFrame(look));
  look();
}));
"""


def fetch(url):
    """The body, and the milliseconds that it took by the wall clock and of this process's CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    with urlopen(url) as response:
        body = response.read()
    return body, 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


def change(timeline):
    """One more pair, so that no window's figures can be reused."""
    now = timeline.task.clock + SECOND // 10
    timeline.read(pair("queue-0", "queue-0", now, model="model-0", country="c0"))
    return as_daemon(snapshot_of(timeline))


@contextmanager
def changing(timeline, latest):
    """A new snapshot up to five times a second, from another thread, as in the daemon."""
    done = threading.Event()

    def work():
        while not done.wait(0.2):
            latest[0] = change(timeline)

    thread = threading.Thread(target=work)
    thread.start()
    yield
    done.set()
    thread.join()


def scrapes(name, shape, rounds):
    timeline, latest = fleet(**shape), [None]
    with Server("127.0.0.1:0", lambda: latest[0]) as server:
        new, same, meanwhile = [], [], []
        for _ in range(rounds):
            latest[0] = change(timeline)
            new.append(fetch(f"{server.url}/metrics"))
            same.append(fetch(f"{server.url}/metrics"))
        with changing(timeline, latest):
            for _ in range(rounds):
                time.sleep(0.31)
                meanwhile.append(fetch(f"{server.url}/metrics"))
    series = sum(line.startswith(b"mccmon") for line in new[-1][0].splitlines())
    wall, cpu = (median(each[column] for each in new) for column in (1, 2))
    others = (median(each[1] for each in same), median(each[1] for each in meanwhile))
    print(f"{name:30}{series:8,}{wall:10.0f}{cpu:10.0f}{others[0]:10.0f}{others[1]:10.0f}")


def idle(seconds):
    with Server("127.0.0.1:0", lambda: None):
        time.sleep(0.5)
        began = time.process_time()
        time.sleep(seconds)
        print(f"\nAn idle server takes {(time.process_time() - began) / seconds:.2%} of a core.")


def cpu_ms(session):
    """Of all the threads of the page's process."""
    metrics = session.send("Performance.getMetrics")["metrics"]
    return 1000 * next(each["value"] for each in metrics if each["name"] == "ProcessTime")


def page_loads(rounds):
    snapshot = as_daemon(snapshot_of(fleet(200, size=5000, broken=["model-7"])))
    print("\nThe page with 200 models, in ms    figures    charts       CPU")
    with chromium() as browser, Server("127.0.0.1:0", lambda: snapshot) as server:

        def visit(page):
            page.goto(f"{server.url}/-/healthy")
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable")
            before = cpu_ms(session)
            page.goto(server.url, wait_until="commit")
            shown = page.evaluate("Promise.all(window.appearances)")
            return *shown, cpu_ms(session) - before

        first, later = [], []
        for _ in range(rounds):
            with browser.new_context() as context:
                context.add_init_script(WATCH_APPEARANCES)
                page = context.new_page()
                first.append(visit(page))
                later.append(visit(page))
    for name, visits in (("first visit", first), ("second visit", later)):
        print(f"{name:32}" + "".join(f"{median(column):10.0f}" for column in zip(*visits, strict=True)))
    began = time.process_time()
    size = len(render_report(snapshot).encode())
    print(f"Its report has {size / 1e6:.1f} MB and takes {time.process_time() - began:.1f} s of CPU.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds")
    parser.add_argument("--page", action="store_true", help="time the status page in Chromium instead")
    arguments = parser.parse_args()
    if arguments.page:
        page_loads(3 if arguments.quick else 7)
        return
    print(
        "Median ms for a scrape: of a new snapshot, its CPU, of the same again, and while snapshots change.\n"
    )
    print(f"{'':30}{'series':>8}{'new':>10}{'CPU':>10}{'same':>10}{'changing':>10}")
    for name, shape in SHAPES.items():
        scrapes(name, shape, 5 if arguments.quick else 21)
    idle(2 if arguments.quick else 10)


if __name__ == "__main__":
    main()
