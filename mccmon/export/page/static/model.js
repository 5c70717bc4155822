// The cards about one model. `cards` holds its figures for one window or range of time.

const MOST_CLASSES = 40;
const FEW_CLASSES = 4;

const judged = (model, figures) => (model.selective ? figures.adjusted : figures.mcc);
const mccThresholds = (model) => model.alerts.filter(({ threshold, details }) => threshold != null && (details.metric ?? "mcc") === "mcc");
const mccName = (model) => (model.selective ? "Adjusted MCC" : "MCC");
const windowName = (window) => (window === "all" ? "all time" : window.replace(/^last_(\d+)$/, "last $1 pairs"));

/** The words for a place's window or range. */
function over({ window, from, to }) {
  if (window) return windowName(window);
  return to ? `${date(from)} to ${date(to)}` : `since ${date(from)}`;
}

/** `zoom` is a range that a report was asked for and has no cards of. */
function showModel(task, model, cards, zoom) {
  const { place, figures } = cards;
  const delays = delayFigure(task.label_delay);
  const thresholds = thresholdsFigure(cards.thresholds);
  const trend = trendFigure(task, model, cards, zoom);
  fill("windows", tiles(task, model, cards));
  fill("trend", trendHeading(model, cards, zoom, trend));
  fill("slices", slicesCard(task, model, cards));
  fill("confusion", title("Confusion", over(place)), confusionMatrix(figures.detail));
  byId("confusion").classList.toggle("wide", figures.detail.classes.length > 12);
  fill("classes", figures.detail.classes.length > 0 && classesCard(model, cards));
  fill("comparison", task.models.length > 1 && comparisonCard(task, model, cards));
  byId("thresholds-card").hidden = !thresholds;
  fill("thresholds", thresholds && thresholdsHeading(cards));
  fill("coverage", coverageCard(model));
  fill("delay", title("Label delay", "all models, all time"), note(!delays && "No outcome has been joined yet."));
  fill("alerts", alertsCard(alertsAbout(task, model)));
  draw("trend-chart", trend);
  draw("thresholds-chart", thresholds);
  draw("delay-chart", delays);
}

/** One for each window. A chosen range comes first, and before that a charted slice. */
function tiles(task, model, { place, figures }) {
  const whole = { ...place, slice: null, value: null };
  const slice = figures.detail.slices.find((each) => each.slice === place.slice && each.value === place.value);
  const tile = (name, figures, to, current) => {
    const attributes = { href: link(to), "data-key": `tile ${name}`, "aria-current": current && "true" };
    return el("a.tile", attributes, tileWords(model, name, figures));
  };
  return [
    slice && tile(`${slice.slice}=${slice.value}, ${over(place)}`, { pairs: slice.pairs, [model.selective ? "adjusted" : "mcc"]: slice.mcc }, place, true),
    !place.window && tile(over(place), figures, whole, !slice),
    task.windows.map((window) => tile(windowName(window), model.windows[window], { ...whole, window, from: null, to: null }, window === place.window && !slice)),
    model.provisional && el("div.tile", tileWords(model, "provisional", model.provisional)),
  ];
}

function tileWords(model, name, figures) {
  const mcc = judged(model, figures);
  return [
    el("b", name),
    el(`strong.${toneOf(model, mcc)}`, { "data-tip": figures.note ?? mccName(model) }, fixed(mcc?.value)),
    el("span", mcc ? range(mcc) : "no MCC"),
    el("span", plural(figures.pairs, "pair")),
    model.selective && figures.mcc && el("span", `unadjusted ${fixed(figures.mcc.value, 2)}`),
    figures.estimated != null &&
      el("span", { "data-tip": "What the scores lead one to expect, labels or not" }, `estimated ${fixed(figures.estimated, 2)}`),
  ];
}

/** Red where MCC is surely under the model's highest threshold, amber where it may be. */
function toneOf(model, mcc) {
  const lowest = Math.max(...mccThresholds(model).map((alert) => alert.threshold), -1);
  return mcc?.upper < lowest ? "firing" : mcc?.value < lowest ? "unsure" : "";
}

function mccCells(model, mcc) {
  return [el(`b.toned.${toneOf(model, mcc)}`, fixed(mcc?.value)), el("span.dim", range(mcc))];
}

function trendHeading(model, { place, figures, trend, notes }, zoom, figure) {
  const series = [trend.pooled && "all models", place.slice && `${place.slice}=${place.value}`].filter(Boolean).join(", ");
  const command = zoom && `mccmon query FILE --from ${zoom.from}${zoom.to ? ` --to ${zoom.to}` : ""}`;
  return [
    title(`${mccName(model)} over time${series && `, for ${series}`}`, figure && `${trend.steps}, with its 95% interval`),
    note(figures.note ?? (!figure && "There are too few pairs with times to draw. Look at a longer window.")),
    notes.map(note),
    note(zoom && `A report cannot count a new range, so only this chart follows it, and the cards show ${over(place)}. For its figures, run \`${command}\`.`),
  ];
}

function slicesCard(task, model, { place, figures }) {
  const rows = figures.detail.slices.map(({ slice, value, pairs, mcc }) => {
    const name = [el("span.dim", `${slice} `), value];
    const chart = { href: link({ ...place, slice, value }), "data-key": `slice ${slice} ${value}` };
    return [isReport ? name : el("a", chart, name), count(pairs), ...mccCells(model, mcc)];
  });
  const why = task.slices.length
    ? "No slice has an MCC here."
    : "No slices are set. Name a field with --slice or under `slices`, to see where the errors are.";
  const columns = { slice: "name", pairs: "number", [mccName(model)]: "number", interval: "number" };
  return [title("Worst slices", `${over(place)}, by the top of the interval`), rows.length ? table(columns, rows) : note(why)];
}

/** A cell's colour is its share of its row, so that a rare class shows as clearly as a common one. */
function confusionMatrix({ confusion, classes }) {
  if (!confusion.length) return note("There are no pairs here.");
  const shown = classes.slice(0, MOST_CLASSES).sort((a, b) => a.class.localeCompare(b.class, "en", { numeric: true }));
  const few = shown.length <= FEW_CLASSES;
  const counts = new Map(confusion.map((cell) => [JSON.stringify([cell.actual, cell.predicted]), cell.count]));
  const cell = (row, column) => {
    const pairs = counts.get(JSON.stringify([row.class, column.class])) ?? 0;
    const share = pairs / (row.actual || 1);
    const attributes = {
      style: `--share: ${Math.round(row === column ? 50 * share : 70 * Math.sqrt(share))}%`,
      "data-tip": `actual ${row.class}, predicted ${column.class}: ${count(pairs)}, ${percent(share)} of the row`,
    };
    return el(row === column ? "td.right" : "td", attributes, (few || pairs > 0) && count(pairs), few && el("small", percent(share)));
  };
  const head = el("tr", el("th", "predicted\u00a0→ actual\u00a0↓"), shown.map((column) => el("th", shortened(column.class))));
  const body = shown.map((row) => el("tr", el("th", shortened(row.class)), shown.map((column) => cell(row, column))));
  return [
    el("div.scroll", el(few ? "table.matrix" : "table.matrix.many", el("thead", head), el("tbody", body))),
    note(classes.length > MOST_CLASSES && `These are the ${MOST_CLASSES} worst of ${count(classes.length)} classes.`),
  ];
}

function classesCard(model, { place, figures }) {
  const { classes, confusion } = figures.detail;
  // The cells come the largest first, so reversed, the largest of each class is the one that stays.
  const errors = new Map(confusion.filter((cell) => cell.actual !== cell.predicted).reverse().map((cell) => [cell.actual, cell]));
  const takenFor = (cell, actual) => (cell ? [cell.predicted, el("span.dim", ` (${percent(cell.count / actual)})`)] : NONE);
  const spoiled = !judged(model, figures) && !figures.mcc;
  const rows = classes.map((each) => [
    each.class,
    count(each.actual),
    ...[each.predicted, each.actual].map((whole) => (spoiled ? NONE : percent(each.correct / whole))),
    mccCells(model, each.mcc)[0],
    takenFor(errors.get(each.class), each.actual),
  ]);
  const columns = {
    class: "name", actual: "number.spare", precision: "number.spare", recall: "number", [mccName(model)]: "number", "most often taken for": "name",
  };
  return [
    title("Worst classes", `${over(place)}, each against the rest`),
    table(columns, rows),
    note(model.selective && "Recall is that of the labelled pairs, so selective labels bias it."),
  ];
}

function comparisonCard(task, model, { place, comparisons }) {
  const against = [asked().against, comparisons[0]?.champion.model].find((name) => name !== model.name && task.models.some((each) => each.name === name));
  const others = task.models.map((each) => each.name).filter((name) => name !== model.name).sort();
  const options = others.map((name) => el("option", { value: name, selected: name === against && "" }, name));
  const found = comparisons.find((each) => each.champion.model === against);
  const command = `mccmon gate FILE --champion ${against ?? "MODEL"} --challenger ${model.name}${place.from ? ` --from ${place.from}` : ""}`;
  return [
    title("Comparison", found && over({ ...found, window: !found.from && "all" })),
    el("label", "Against ", el("select", { id: "against" }, !against && el("option"), options)),
    found ? comparisonResult(found) : note(isReport && `This report does not hold that comparison. Run \`${command}\`.`),
  ];
}

function comparisonResult({ champion, challenger, difference, lower, upper, paired, message, notes }) {
  if (difference == null) return note(message);
  const [better, worse] = difference > 0 ? [challenger, champion] : [champion, challenger];
  const sure = lower > 0 || upper < 0;
  const [least, most] = difference > 0 ? [lower, upper] : [-upper, -lower];
  const rows = [better, worse].map(({ model, pairs, mcc }) => [model, count(pairs), el("b", fixed(mcc))]);
  return [
    el("p.verdict", el("b", sure ? `${better.model} is better than ${worse.model}` : "Neither is surely better")),
    table({ model: "name", pairs: "number", MCC: "number" }, rows),
    note(`${better.model} leads by ${fixed(Math.abs(difference))} (${range({ lower: least, upper: most })}), ${paired ? "on the same ids" : "while both served"}.`),
    notes.map(note),
  ];
}

function thresholdsHeading({ place, thresholds }) {
  const best = thresholds.find((row) => row.best);
  return [
    title("Thresholds", over(place)),
    note(`The best threshold on these pairs is score ≥ ${best.threshold}, which gives MCC ${fixed(best.mcc)}.`),
  ];
}

function coverageCard(model) {
  const shares = Object.entries(model.coverage).sort((a, b) => a[1] - b[1]);
  const rows = shares.map(([name, share]) => [name, [el("progress", { value: share }), percent(share)]]);
  return [
    title("Label coverage", "all time"),
    rows.length ? table({ predicted: "name", "with an outcome": "number" }, rows) : note("No predictions count yet."),
  ];
}

function alertsCard(alerts) {
  const quiet = alerts.filter((alert) => alert.state === "ok" && !explanation(alert));
  const rows = alerts.filter((alert) => !quiet.includes(alert)).map((alert) => [alert.alert, badge(alert.state), el("span.dim", prose(explanation(alert)))]);
  return [
    title("Alerts"),
    rows.length > 0 && table({ alert: "short", state: "short", "": "words" }, rows),
    note(quiet.length > 0 && `Nothing to report from ${quiet.map(({ alert }) => alert).join(", ")}.`),
    note(!alerts.length && "Alerts are evaluated once the sources are caught up."),
  ];
}

function explanation({ message, progress, value, window, threshold, details }) {
  if (progress != null) return `${message} ${Math.floor(100 * progress)}% done.`;
  if (message) return message;
  if (threshold != null) return `${fixed(value)} over ${window}, and it must keep ${threshold}.`;
  return details.normal_mcc != null && `Its normal MCC is ${fixed(details.normal_mcc)}.`;
}
