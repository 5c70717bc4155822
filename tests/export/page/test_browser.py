import re
from contextlib import ExitStack
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from pytest import approx

from mccmon.export.page.render import render_report
from mccmon.export.server import Server
from mccmon.snapshot import Snapshot, Stoppage
from mccmon.sources.batch import Progress
from tests.export.scenes import HOSTILE, as_daemon, fleet, incident, mismatched, selective, small, snapshot_of
from tests.parts.chromium import chromium
from tests.parts.daemon import Daemon
from tests.parts.kafka import Broker, require_kafka
from tests.timeline import Timeline, pair, pairs

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Visit:
    """A page and its server, which shows whatever `snapshot` is at the time."""

    def __init__(self, page):
        self.page, self.snapshot, self.requests, self.errors = page, None, [], []
        self.running = ExitStack()
        self.url = self.running.enter_context(Server("127.0.0.1:0", lambda: self.snapshot)).url
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", self.errors.append)
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))

    def __call__(self, snapshot):
        self.snapshot = snapshot
        self.page.goto(self.url)
        return self.page

    def drawn(self, chart, layer):
        """The columns that a chart's layer has drawn."""
        self.page.wait_for_selector(f"#{chart}-chart.drawn")
        return self.page.evaluate(f"charts['{chart}-chart'].chart.layers.{layer}.source.data")


@pytest.fixture
def visit(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        visit = Visit(context.new_page())
        with visit.running:
            yield visit
    assert not [error for error in visit.errors if "Failed to load resource" not in str(error)]


def hostile():
    timeline = Timeline(slices=["country"], alerts=[{"name": HOSTILE, "below": 0.9}])
    classes = (HOSTILE, "$$x$$<img src=x onerror=window.hacked=1>")
    cells = [
        pair(classes[i % 2], classes[i % 4 // 2], "10:00", model=HOSTILE, country="<!--<script>")
        for i in range(200)
    ]
    timeline.read(*cells, *pairs([[50, 0], [0, 50]], "10:00", model="fine"))
    return snapshot_of(timeline)


def test_it_opens_on_the_worst_model_with_the_cause_in_view(visit):
    page = visit(as_daemon(snapshot_of(small())))
    expect(page.locator("#verdict")).to_have_text("1 alert firing")
    expect(page.locator("nav .entry .shortened")).to_have_text(["v2", "v1"])
    expect(page.locator("#heading")).to_contain_text("MCC should be at least 0.6: 0.200 over 1h.")
    expect(page.locator(".tile[aria-current]")).to_contain_text("estimated 0.20")
    expect(page.locator("#comparison")).to_contain_text("v1 is better than v2")
    expect(page.locator("#pipeline")).to_contain_text("events[0]@17 it is cut off")
    assert visit.drawn("trend", "levels")["y0"] == [0.6]
    assert len(visit.drawn("trend", "spans")["left"]) == 1
    expect(page.locator("#confusion td")).to_have_text(["6060.0%", "4040.0%", "4040.0%", "6060.0%"])
    assert all(url.startswith(visit.url) for url in visit.requests)

    page.click("nav .entry:has-text('v1')")
    expect(page.locator("h1")).to_contain_text("v1")
    page.click(".tile:has-text('all time')")
    expect(page.locator("#confusion")).to_contain_text("all time")
    expect(page.locator("#confusion td").first).to_have_text("9090.0%")


def test_it_follows_the_daemon_from_its_start_to_its_end(visit):
    page = visit(None)
    expect(page.locator("#banners")).to_contain_text("mccmon is starting")
    visit.snapshot = as_daemon(snapshot_of(Timeline()))
    expect(page.locator("#heading")).to_contain_text("No message has been read yet")
    visit.snapshot = snapshot_of(selective())
    expect(page.locator("#heading")).to_contain_text("Labels are selective")
    expect(page.locator("#verdict")).to_have_text("No alerts")
    visit.snapshot = snapshot_of(mismatched())
    expect(page.locator("#trend")).to_contain_text("MCC is withheld")
    visit.running.close()
    expect(page.locator("#banners")).to_contain_text("these figures are old")
    expect(page.locator("#verdict")).to_have_text("No answer")


def test_names_stay_text(visit):
    page = visit(hostile())
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    expect(page.locator("#slices")).to_contain_text("<!--<script>")
    page.locator("#confusion td").first.hover()
    expect(page.locator("#tip")).to_contain_text(f"actual {HOSTILE}")
    assert page.evaluate("window.hacked") is None


def test_the_report_needs_nothing_but_itself(visit, tmp_path):
    tasks = (
        *hostile().tasks,
        replace(small().snapshot(), name="other"),
        replace(Timeline().snapshot(), name="empty"),
    )
    report, page = tmp_path / "report.html", visit.page
    report.write_text(render_report(Snapshot(tasks)), "utf-8")
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    page.click("nav .entry:has-text('v1')")
    expect(page.locator("h1")).to_contain_text("v1")
    assert visit.drawn("trend", "lines")["ys"] == [[0.8, 0.8, 0.8]]
    page.click("nav .task:has-text('empty')")
    expect(page.locator("#heading")).to_contain_text("No message has been read yet")
    assert visit.requests == [report.as_uri()]
    assert page.evaluate("window.hacked") is None


def test_it_works_behind_a_path_prefix_without_the_last_slash(visit):
    def proxy(route):
        path = route.request.url.removeprefix(visit.url)
        if path.startswith("/team/mccmon"):
            route.fulfill(response=route.fetch(url=visit.url + path.removeprefix("/team/mccmon")))
        else:
            route.abort()

    visit.snapshot = snapshot_of(small())
    visit.page.route("**/*", proxy)
    visit.page.goto(f"{visit.url}/team/mccmon")
    assert visit.drawn("trend", "lines")["ys"]
    visit.page.unroute_all(behavior="ignoreErrors")


def test_among_200_models_one_is_found_by_typing(visit):
    page = visit(snapshot_of(fleet(200, size=100, hours=1)))
    expect(page.locator("nav .entry")).to_have_count(200)
    page.fill("#filter", "MODEL-123")
    page.click("nav .entry")
    expect(page.locator("h1")).to_contain_text("model-123")


@pytest.fixture(scope="module")
def broken_country():
    return snapshot_of(incident())


def number(locator):
    return float(locator.inner_text().replace("−", "-"))


def test_with_default_settings_it_opens_on_the_fall_that_it_alerts_on(visit, broken_country):
    page = visit(as_daemon(broken_country))
    (alert,) = (each for each in broken_country.tasks[0].alerts if each.firing)
    since = alert.details["since"][:16].replace("T", " ").removesuffix(" 00:00")
    expect(page.locator("h1")).to_contain_text("v2")
    for card in ("#slices", "#confusion", "#classes", "#comparison", "#thresholds"):
        expect(page.locator(f"{card} h2")).to_contain_text(f"since {since}")
    expect(page.locator("#slices tbody tr").first).to_contain_text("country fi")
    for shown in ("nav .entry[aria-current] b", ".tile[aria-current] strong"):
        assert number(page.locator(shown)) == approx(alert.details["mcc"], abs=0.03)
    assert f"drift since {since}" in visit.drawn("trend", "labels")["text"]
    (line,) = visit.drawn("trend", "lines")["ys"]
    assert min(line[:5]) > 0.7 > max(line[-5:])
    expect(page.locator("#comparison")).to_contain_text("v1 is better than v2")


def test_a_range_can_be_typed_or_dragged_and_stays_when_the_model_changes(visit, broken_country):
    page = visit(as_daemon(broken_country))
    page.fill("[name=from]", "2026-03-10T00:00")
    page.fill("[name=to]", "2026-03-14T00:00")
    page.click("#range button")
    expect(page.locator(".tile[aria-current]")).to_contain_text("2026-03-10 to 2026-03-14")
    expect(page.locator(".tile[aria-current]")).to_contain_text("6,000 pairs")
    expect(page.locator("#slices tbody tr").first).to_contain_text("country br")
    expect(page.locator("#comparison")).to_contain_text("v2 is better than v1")

    visit.drawn("trend", "lines")
    box = page.locator("#trend-chart").bounding_box()
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 100)
    page.mouse.up()
    dragged = re.compile(r"2026-03-11( \d\d:00)? to 2026-03-12 \d\d:00")
    expect(page.locator("#confusion h2")).to_contain_text(dragged)

    page.press("nav .entry:has-text('v1')", "Enter")
    expect(page.locator("h1")).to_contain_text("v1")
    expect(page.locator("#confusion h2")).to_contain_text(dragged)
    expect(page.locator("nav .entry:has-text('v1')")).to_be_focused()
    for _ in range(3):
        page.go_back()
    expect(page.locator("h1")).to_contain_text("v2")
    expect(page.locator("#confusion h2")).to_contain_text("since")


def test_a_report_counts_what_fired_and_holds_the_fall_and_every_comparison(visit, broken_country, tmp_path):
    report, page = tmp_path / "report.html", visit.page
    report.write_text(render_report(broken_country), "utf-8")
    page.goto(report.as_uri())
    expect(page.locator("#verdict")).to_have_text("1 alert fired, 1 still firing")
    expect(page.locator("#slices tbody tr").first).to_contain_text("country fi")
    expect(page.locator("nav .entry .shortened")).to_have_text(["v1", "v2"])
    expect(page.locator("nav .entry:has-text('v2') small")).not_to_have_text("all")
    expect(page.locator("#comparison")).to_contain_text("v1 is better than v2")
    expect(page.locator("#thresholds")).to_contain_text("The best threshold")
    page.goto(f"{report.as_uri()}#model=v2&from=2026-03-10T00:00:00Z&to=2026-03-14T00:00:00Z")
    expect(page.locator("#trend")).to_contain_text("A report cannot count a new range")
    expect(page.locator("#comparison")).to_contain_text("v2 is better than v1")
    assert len(visit.drawn("trend", "lines")["xs"][0]) == 4 + 2


def test_while_the_broker_is_away_nothing_is_green(visit, tmp_path):
    require_kafka()
    with Broker() as broker:
        topic = broker.create_topic()
        broker.produce(topic, [{"prediction": n % 2, "label": n % 2} for n in range(100)])
        task = {"sources": [{"topic": topic}]}
        settings = {"kafka": {"bootstrap_servers": broker.address}, "tasks": {"t": task}}
        with Daemon(tmp_path, settings=settings) as daemon:
            daemon.caught_up(100)
            page = visit.page
            page.goto(f"http://{daemon.address}")
            expect(page.locator("#verdict")).to_have_text("No alerts")
            broker.stop()
            expect(page.locator("#verdict")).to_have_text("A source is down", timeout=90_000)
            expect(page).to_have_title("A source is down · mccmon")
            expect(page.locator("#heading")).to_contain_text("A source is down: figures are")
            expect(page.locator("nav .ok, .badge.live")).to_have_count(0)
            expect(page.locator("body")).not_to_contain_text(re.compile(r"(?<!until )caught up"))


def test_one_source_that_is_down_is_not_caught_up_although_the_others_are(visit):
    page = visit(as_daemon(snapshot_of(fleet(size=300)), Progress.LIVE, "The file is gone."))
    expect(page.locator("#verdict")).to_have_text("A source is down")
    expect(page.locator("#pipeline h2")).to_contain_text("source down")


def test_a_link_to_what_does_not_exist_says_so(visit):
    page = visit(as_daemon(snapshot_of(small())))
    for place, words in {
        "task=gone": 'There is no task "gone"',
        "task=test&model=v9": 'There is no model "v9"',
        "model=v1&window=3d": 'There is no window "3d"',
        "from=yesterday": "That range cannot be shown",
    }.items():
        page.goto(f"{visit.url}/#{place}")
        expect(page.locator("body")).to_contain_text(words)


def test_a_hidden_tab_keeps_its_title_current(visit):
    visit.page.clock.install()
    page = visit(as_daemon(snapshot_of(selective())))
    expect(page).to_have_title("No alerts · mccmon")
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    with page.expect_response("**/page?cards=none") as answer:
        page.clock.run_for(16_000)
    answer.value.finished()
    visit.snapshot = as_daemon(snapshot_of(small()))
    for _ in range(3):
        page.wait_for_timeout(300)
        page.clock.run_for(16_000)
    expect(page).to_have_title("1 alert firing · mccmon")


def test_charts_come_although_their_library_failed_to_load(visit):
    visit.page.route("**/bokeh.js*", lambda route: route.abort(), times=1)
    visit(snapshot_of(small()))
    assert visit.drawn("trend", "lines")["ys"]


def test_a_retired_model_says_so_and_is_not_opened_on(visit):
    timeline = small()
    timeline.restart(**timeline.settings.model_dump(exclude_unset=True), retired=["v2"])
    timeline.wait("10:06")
    page = visit(as_daemon(snapshot_of(timeline)))
    expect(page.locator("h1")).to_contain_text("v1")
    page.click("nav .entry:has-text('retired')")
    expect(page.locator("#heading")).to_contain_text("no alert watches it")


def test_a_task_that_has_stopped_is_named(visit):
    snapshot = as_daemon(snapshot_of(small()))
    page = visit(replace(snapshot, stopped={"other": Stoppage("Its state is damaged.")}))
    expect(page.locator("#banners")).to_contain_text("Task other has stopped working. Its state is damaged.")


def test_a_phone_shows_forty_classes_long_names_and_tips_and_follows_its_colour_scheme(visit):
    visit.page.set_viewport_size({"width": 375, "height": 700})
    page = visit(as_daemon(snapshot_of(fleet([f"{'a-long-name' * 15}-{n}" for n in "xy"], classes=40))))
    light = visit.drawn("trend", "levels")["colour"]
    expect(page.locator("#confusion td")).to_have_count(40 * 40)
    assert page.locator("#confusion td").first.bounding_box()["width"] >= 22
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    expect(page.locator("#classes tbody tr").first).to_contain_text(re.compile(r"queue-\d+ \(\d+\.\d%\)$"))
    expect(page.locator("nav .entry .shortened > :last-child").first).to_be_in_viewport(ratio=1)
    for tipped in ("nav .entry .shortened", "#confusion tbody td:nth-child(10)"):
        page.locator(tipped).first.hover()
        page.locator(tipped).first.dispatch_event("pointermove", {"clientX": 370, "clientY": 695})
        expect(page.locator("#tip")).to_be_in_viewport(ratio=1)

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 24)")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert visit.drawn("trend", "levels")["colour"] != light
    expect(page.locator("#trend-chart > .bk-Figure")).to_have_count(1)
