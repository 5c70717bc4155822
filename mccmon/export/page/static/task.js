// The list of tasks and models, and the cards about a whole task.

const MOST_CHANGES = 50;
const MODELS_WORTH_A_FILTER = 12;
const TROUBLE = ["firing", "pending", "unsure"];
const PROGRESS = { live: "caught up", backlog: "reading a backlog", blocked: "source down" };

const firingIn = (task) => [task, ...task.models].flatMap((owner) => owner.alerts).filter((a) => a.state === "firing");
const gravity = ({ state, severity }) => 3 * (state === "firing") + ["info", "warning", "critical"].indexOf(severity);
const progressOf = (task) => (task.sources.some((source) => source.problem) ? "blocked" : task.progress);

/** The model's own, and those of the whole task, unless one says no more than the model's of that name. */
function alertsAbout(task, model) {
  const own = model?.alerts ?? [];
  return [...own, ...task.alerts.filter(({ alert, state }) => state === "firing" || !own.some((each) => each.alert === alert))];
}

/** A state and its words. It is green only when there are figures, and they are current. */
function verdictOf({ tasks, healthy }) {
  const firing = tasks.flatMap(firingIn).length;
  const fired = Math.max(tasks.flatMap((task) => task.history).filter((change) => change.state === "firing").length, firing);
  const down = tasks.some((task) => progressOf(task) === "blocked");
  const models = tasks.flatMap((task) => task.models).filter((model) => !model.retired);
  const doubtful = models.filter((model) => TROUBLE.includes(model.state)).length;
  if (!healthy) return ["firing", "A task has stopped working"];
  if (isReport && fired) return [firing ? "firing" : "unsure", `${plural(fired, "alert")} fired, ${firing || "none"} still firing`];
  if (firing) return ["firing", `${plural(firing, "alert")} firing${down ? ", and a source is down" : ""}`];
  if (down) return ["firing", "A source is down"];
  if (tasks.some((task) => task.progress === "backlog")) return ["backlog", "Catching up"];
  if (doubtful) return ["unsure", `${plural(doubtful, "model")} in doubt`];
  if (tasks.some((task) => task.findings.length)) return ["unsure", "Some figures are withheld"];
  return models.some((model) => model.state === "ok") ? ["ok", isReport ? "No alert fired" : "No alerts"] : ["no_data", "No figures yet"];
}

/** The MCC that stands for a model in the list, and what it is of. A fall shows as deep as its alert says. */
function headline(task, model) {
  const isFall = ({ state, details }) => state === "firing" && (details.mcc ?? details.tests?.[0].mcc) != null;
  const sharedFall = task.alerts.find((each) => isFall(each) && model.alerts.some(({ alert, state }) => alert === each.alert && state === "pending"));
  const alert = model.alerts.find(isFall) ?? sharedFall;
  if (!alert) return [judged(model, model.windows[model.window])?.value, model.window];
  const { mcc, series, tests } = alert.details;
  const part = series ?? tests[0];
  return [mcc ?? part.mcc, part.slice_value ?? part.class ?? alert.window ?? (alert === sharedFall ? "all models" : alert.alert)];
}

function showList(tasks, current) {
  const filter = byId("filter");
  filter.hidden = sum(tasks.map((task) => task.models.length)) < MODELS_WORTH_A_FILTER;
  const wanted = (task, model) => `${task.name} ${model.name}`.toLowerCase().includes(filter.value.trim().toLowerCase());
  const { window, from, to } = asked(); // The window or range that was chosen stays.
  const entry = (task, model) => {
    const behind = model.state === "ok" && !isReport && progressOf(task) && progressOf(task) !== "live";
    const [mcc, basis] = headline(task, model);
    const attributes = {
      href: link({ task: task.name, model: model.name, window: task.windows.includes(window) ? window : null, from, to }),
      "data-key": `model ${task.name} ${model.name}`,
      "aria-current": model === current && "true",
    };
    const state = model.retired ? "retired" : behind ? "behind" : model.state;
    return el(`a.entry.${state}`, attributes, shortened(model.name), el("b", fixed(mcc, 2)), el("small", model.retired ? "retired" : basis));
  };
  const group = (task) => [
    el(
      "a.task",
      { href: link({ task: task.name }), "data-key": `task ${task.name}` },
      shortened(task.name),
      firingIn(task).length > 0 && badge("firing", count(firingIn(task).length)),
      progressOf(task) && progressOf(task) !== "live" && badge(progressOf(task), progressOf(task) === "blocked" ? "down" : "behind"),
    ),
    task.models.filter((model) => wanted(task, model)).map((model) => entry(task, model)),
  ];
  fill("list", tasks.map(group));
}

function showHeading(task, model) {
  // Beside a firing alert, those that are only in doubt are left to the card of alerts.
  const inState = (states) => alertsAbout(task, model).filter((alert) => states.includes(alert.state));
  const alerts = inState(inState(["firing"]).length ? ["firing"] : TROUBLE);
  const banner = ({ alert, state, severity, since, message }) =>
    el(
      `div.banner.${state}`,
      el("b.toned", `${alert} is ${state}`),
      el("span.dim", severity, since && `, for ${duration(secondsBetween(since, task.clock))}`),
      el("p", prose(message)),
    );
  const quiet = task.findings.filter(({ name, models }) => models.includes(model?.name) && !alerts.some(({ alert }) => alert === name));
  const withheld = ({ name, message, windows }) => el("div.banner.unsure", el("b.toned", name), el("span.dim", windows.join(", ")), el("p", prose(message)));
  fill(
    "heading",
    model ? el("h1", model.name, el("small", task.name)) : el("h1", task.name),
    task.notices.map((notice) => el(`p.banner.${progressOf(task) === "blocked" ? "blocked" : ""}`, prose(notice))),
    alerts.sort((a, b) => gravity(b) - gravity(a)).map(banner),
    quiet.map(withheld),
    model?.retired && el("p.banner.retired", prose("This model is listed under `retired`, so no alert watches it.")),
    model?.selective &&
      el("p.banner", "Labels are selective: some predictions get one far more often than others. Alerts and this page use the adjusted MCC."),
  );
}

/** The time of an alert's start leads to the range in which it held. */
function showHistory(task, model) {
  const changes = task.history.filter((change) => ["", model?.name].includes(change.model));
  const episodes = model ? episodesOf(task, model) : [];
  const time = (change) => {
    const episode = change.state === "firing" && episodes.find(({ alert, since }) => alert === change.alert && since === (change.since ?? change.time));
    const href = episode && link({ task: task.name, model: model.name, from: episode.since, to: episode.until });
    return episode ? el("a", { href, "data-key": `change ${change.alert} ${change.time}` }, moment(change.time)) : moment(change.time);
  };
  const rows = changes.slice(-MOST_CHANGES).reverse().map((change) => [
    time(change), change.alert, badge(change.state), el("span.dim", prose(change.message)),
  ]);
  const columns = { time: "short", alert: "short", state: "short", "": "words" };
  fill("history", rows.length > 0 && [title("Alert history", "the newest first"), table(columns, rows)]);
}

function showPipeline(task) {
  const { join, checkpoints } = task;
  const sources = task.sources.map((source) => [
    source.name,
    count(source.messages),
    count(sum(Object.values(source.rejected))),
    count(source.ignored),
    count(sum(Object.values(source.faults))),
    source.problem ? badge("blocked", "down") : count(source.lag),
  ]);
  const facts = {
    "Waiting predictions": count(join.waiting_predictions),
    "Waiting outcomes": count(join.waiting_outcomes),
    Repeats: count(join.repeats),
    Corrections: count(join.corrections),
    "Older labels that contradict": count(join.contradictions),
    "Join memory": `${mebibytes(join.memory_bytes)} of ${mebibytes(join.max_memory_bytes)} MiB`,
    "Ids kept": percent(join.sample_ratio),
    "Join reaches back": join.oldest && task.clock ? duration(secondsBetween(join.oldest, task.clock)) : NONE,
    "Last checkpoint": checkpoints && (checkpoints.last_written?.slice(11, 19) ?? NONE),
  };
  const totals = new Map(task.sources.map((source) => [source.name, source.rejected]));
  const rejections = task.rejections.map((each) => [
    moment(each.time), each.reason, `${count(totals.get(each.source)?.[each.reason])}×`, [each.place, " ", el("span.dim", prose(each.detail))],
  ]);
  const number = "number";
  fill(
    "pipeline",
    title("Pipeline", [task.name, " ", progressOf(task) && badge(progressOf(task), PROGRESS[progressOf(task)])]),
    table({ source: "name", read: number, rejected: number, ignored: "number.spare", faults: number, lag: number }, sources),
    el("dl", Object.entries(facts).map(([name, value]) => value && el("div", el("dt", name), el("dd", value)))),
    rejections.length > 0 && [
      el("h3", "Latest rejections"),
      table({ time: "short", reason: "short", "in all": number, "where and why": "words" }, rejections),
    ],
  );
}
