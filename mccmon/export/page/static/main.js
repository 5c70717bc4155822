// Keeps the page in step with the daemon, and with the place that its address names.

const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 15000;
const PATIENCE_MS = 20000;

const given = JSON.parse(byId("given").textContent);
const isReport = Boolean(given.report);
// Relative to the page, which a proxy may serve under any prefix, with or without the last slash.
const base = new URL(location.href);
base.pathname = base.pathname.replace(/\/?$/, "/");

/** The status document, the place to open on, and cards: those that were asked for, or in a report all. */
let data = given.report;
let problem = null;
/** The place on show. */
let shown = {};
let requests = 0;
let timer;

/** Unless the address names a place, the page stays on the model it shows, and leaves it only for an alert. */
function wanted() {
  if (location.hash.length > 1 || data?.status.tasks.some((task) => firingIn(task).length)) return asked();
  return { task: shown.task, model: shown.model };
}

/** What the address names and does not exist. */
function unknownIn(place, task) {
  const missing = (kind, known) => place[kind] != null && !known.includes(place[kind]) && `There is no ${kind} "${place[kind]}"`;
  const tasks = [...data.status.tasks.map((each) => each.name), ...Object.keys(data.status.stopped_tasks)];
  const found = missing("task", tasks) || missing("model", task.models.map((each) => each.name)) || missing("window", task.windows) || missing("slice", task.slices);
  return found && `${found}, so the page shows what it has.`;
}

function showVerdict(status) {
  const [state, verdict] = problem ? ["unsure", "No answer"] : verdictOf(status);
  document.title = `${verdict} · mccmon`;
  fill("verdict", badge(state, verdict));
}

/** A report looks among all its cards for those that the address names. The daemon has sent just those. */
function chosen(place) {
  const task = isReport && data.status.tasks.some((each) => each.name === place.task) ? place.task : data.task;
  const ofTask = data.cards.filter((cards) => cards.task === task).map((cards) => ({ ...cards, place: { task, model: cards.model, ...cards.focus } }));
  const model = ofTask.some((cards) => cards.place.model === place.model) ? place.model : ofTask[0]?.place.model;
  const own = ofTask.filter((cards) => cards.place.model === model);
  const exact = own.find((cards) => ["window", "from", "to", "slice"].every((key) => cards.place[key] == place[key]));
  const zoom = isReport && !exact && place.from ? place : undefined;
  const cards = exact ?? own.find((each) => each.place.window === (zoom ? "all" : place.window) && !each.place.slice) ?? own[0];
  return { task: data.status.tasks.find((each) => each.name === task), cards, zoom };
}

function show() {
  const focused = document.activeElement?.dataset?.key;
  const status = data?.status;
  const { task, cards, zoom } = data ? chosen(asked()) : {};
  const warnings = [
    problem,
    status?.reload_problem && `The old settings stay in force. ${status.reload_problem}`,
    status?.clock_problem,
    task && !problem && unknownIn(asked(), task),
  ];
  showVerdict(status);
  fill(
    "banners",
    Object.entries(status?.stopped_tasks ?? {}).map(([name, why]) => el("p.banner.firing", prose(`Task ${name} has stopped working. ${why}`))),
    warnings.map((words) => words && el("p.banner.unsure", prose(words))),
  );
  byId("layout").hidden = !task;
  byId("layout").classList.toggle("stale", Boolean(problem) || task?.name in (status?.stopped_tasks ?? {}));
  if (!task) return;

  shown = cards?.place ?? { task: task.name };
  const model = task.models.find((each) => each.name === shown.model);
  fill("clock", task.clock && `${isReport ? "Replayed up to" : "As of"} ${moment(task.clock)} UTC`);
  showList(status.tasks, model);
  showHeading(task, model);
  showHistory(task, model);
  showPipeline(task);
  byId("model").hidden = !model;
  if (model) showModel(task, model, cards, zoom);
  showControls(zoom ?? shown);
  // The list changes its order as alerts come and go.
  [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === focused)?.focus({ preventScroll: true });
}

/** What someone is typing or choosing is left alone. */
function showControls({ from, to }) {
  const form = byId("range");
  const described = `${from} ${to}`;
  if (form.dataset.range !== described) [form.from.value, form.to.value] = [from, to].map((time) => time?.slice(0, 16) ?? "");
  form.dataset.range = described;
  const select = byId("against");
  if (select && select !== document.activeElement) select.selectedIndex = select.querySelector("[selected]")?.index ?? 0;
}

function go(change) {
  location.hash = link({ ...shown, against: asked().against, ...change });
}

/** A dragged range grows to whole steps of the chart. */
function chooseRange(from, to) {
  const step = 1000 * chosen(asked()).cards.trend.step_seconds;
  go({ window: null, from: isoTime(Math.floor(from / step) * step), to: isoTime(Math.ceil(to / step) * step) });
}

async function fetchJson(path, earlier) {
  try {
    const response = await fetch(new URL(path, base), { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) return [await response.json(), null];
    if (response.status === 503) return [earlier, "mccmon is starting. The figures appear when it is ready."];
  } catch {
    // Reported below, like any other failure.
  }
  return [earlier, `mccmon does not answer${earlier ? ", so these figures are old" : ""}. Check that it is running.`];
}

/** A hidden tab goes on asking, for the sake of its title, but seldom and for no cards. */
async function refresh() {
  clearTimeout(timer);
  const [request, hidden, began] = [++requests, document.hidden, performance.now()];
  const [answer, failure] = await fetchJson(`api/v1/page?${query(hidden ? { cards: "none" } : wanted())}`, data);
  if (request !== requests) return;
  problem = failure;
  // Answers that take long are asked for less often, so that an open page never keeps the daemon busy.
  const pause = Math.min(Math.max(REFRESH_MS, 5 * (performance.now() - began)), HIDDEN_REFRESH_MS);
  timer = setTimeout(refresh, hidden ? HIDDEN_REFRESH_MS : pause);
  if (hidden) return showVerdict(answer?.status);
  data = answer;
  show();
  if (!problem) requestAnimationFrame(loadCharts);
}

/** The chart library is large, so it runs only once the figures are painted. After a failure this tries again. */
function loadCharts() {
  if (byId("library")) return;
  const script = el("script", { id: "library", src: new URL(given.charts, base) });
  script.addEventListener("load", redraw);
  script.addEventListener("error", () => script.remove());
  document.head.append(script);
}

const redraw = () => (data || problem) && show();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
byId("filter").addEventListener("input", redraw);
byId("comparison").addEventListener("change", (event) => go({ against: event.target.value }));
byId("range").addEventListener("submit", (event) => {
  event.preventDefault();
  const [from, to] = [event.target.from, event.target.to].map(({ value }) => (value ? `${value}:00Z` : null));
  go({ window: null, from, to });
});
onDrag(byId("trend-chart"), chooseRange);
for (const kind of ["pointermove", "pointerdown"]) {
  addEventListener(kind, (event) => {
    const chart = event.target.closest?.(".chart");
    showTip(chart ? tipAt(chart, event.clientX) : event.target.closest?.("[data-tip]")?.dataset.tip, event);
  });
}
addEventListener("scroll", () => showTip(null), true);
addEventListener("hashchange", () => {
  shown = {};
  return isReport ? show() : refresh();
});

if (isReport) {
  show();
} else {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
}
