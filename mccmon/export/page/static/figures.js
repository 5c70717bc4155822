// What each chart shows: its ranges, its tips and the rows of each layer; or null where there is nothing.

/** The points in runs, broken where there were no pairs for a while. */
function runsOf(timeline) {
  const runs = [];
  let last;
  for (const [from, to, pairs, mcc, lower, upper] of timeline) {
    const point = { from, to, start: Date.parse(from), end: Date.parse(to), pairs, mcc, lower, upper };
    const usual = last && last.end - last.start + point.end - point.start;
    if (!last || point.start - last.end > 2 * usual) runs.push([]);
    runs.at(-1).push((last = point));
  }
  return runs;
}

/** Each point stands in the middle of its stretch, and the line reaches to both ends of the run. */
function lineOf(run, key) {
  const points = [run[0], ...run, run.at(-1)];
  const xs = [run[0].start, ...run.map((point) => (point.start + point.end) / 2), run.at(-1).end];
  return { xs, ys: points.map((point) => point[key]) };
}

function band(run) {
  const [lower, upper] = [lineOf(run, "lower"), lineOf(run, "upper")];
  return { xs: [...lower.xs, ...upper.xs.reverse()], ys: [...lower.ys, ...upper.ys.reverse()] };
}

/** Each time that an alert about the model or its task fired: its name, since when, and when it resolved. */
function episodesOf(task, model) {
  const changes = task.history.filter((change) => ["", model?.name].includes(change.model));
  const resolution = (index) => changes.find((later, place) => place > index && later.alert === changes[index].alert && later.model === changes[index].model);
  const past = changes.flatMap((change, index) => {
    const end = change.state === "firing" && resolution(index);
    return end ? [{ alert: change.alert, since: change.since ?? change.time, until: end.time, fall: Boolean(change.since) }] : [];
  });
  const firing = [...model.alerts, ...task.alerts].filter((alert) => alert.state === "firing");
  const present = firing.map(({ alert, since, details }) => ({ alert, since: details.since ?? since, fall: Boolean(details.since) }));
  return [...past, ...present].filter((each) => each.since).sort((a, b) => secondsBetween(b.since, a.since));
}

/** The thresholds, and what drift takes as the charted series' normal. `place` is where its label stands. */
function levelsOf(task, model, { slice, value, pooled }) {
  const thresholds = mccThresholds(model)
    .map(({ alert, threshold }) => ({ y: threshold, text: `${alert} below ${threshold}`, colour: colour("bad"), place: 0 }));
  const isCharted = ({ series = {} }) => !series.class && series.slice == slice && series.slice_value == value;
  const normal = [...(pooled ? task.alerts : []), ...model.alerts].find(({ details }) => details.normal_mcc != null && isCharted(details))?.details.normal_mcc;
  return [...thresholds, ...(normal == null ? [] : [{ y: normal, text: `normal ${fixed(normal, 2)}`, colour: colour("dim"), place: 0.2 }])];
}

function trendFigure(task, model, { focus, trend: charted }, zoom = {}) {
  const within = ([start, end]) => !(secondsBetween(end, zoom.from) >= 0 || secondsBetween(zoom.to, start) >= 0);
  const runs = runsOf(charted.points.filter(within));
  const points = runs.flat();
  if (!points.length) return null;
  const first = points[0].start;
  const last = zoom.to || focus.to ? points.at(-1).end : Math.max(points.at(-1).end, Date.parse(task.clock) || 0);
  const length = last - first;
  const levels = levelsOf(task, model, { ...focus, pooled: charted.pooled });
  const heights = [...points.flatMap((point) => [point.lower, point.upper]), ...levels.map((level) => level.y)];
  const [bottom, top] = [Math.min(...heights) - 0.08, Math.max(...heights) + 0.1];
  const spans = episodesOf(task, model)
    .map((each) => ({ ...each, left: Date.parse(each.since), right: each.until ? Date.parse(each.until) : last, bottom, top }))
    .filter(({ left, right }) => right >= first && left <= last);
  // Of labels that would run into each other, the start of a fall goes first, and then the latest.
  const labelled = [];
  for (const span of spans.toReversed().sort((a, b) => b.fall - a.fall)) {
    if (span.left >= first && labelled.every((other) => Math.abs(other.left - span.left) > length / 2.5)) labelled.push(span);
  }
  const spanLabel = ({ left, alert, since }) => ({
    x: left, y: top, text: `${alert} since ${date(since)}`, colour: colour("bad"), text_align: left > first + length / 2 ? "right" : "left",
  });
  const tip = (p) => `${fixed(p.mcc)} (${range(p)}) from ${plural(p.pairs, "pair")}, ${date(p.from)} to ${date(p.to)}`;
  return {
    height: 260,
    x: [first, first + 1.005 * length],
    y: [bottom, top],
    tips: points.map((point) => ({ left: point.start, right: point.end, tip: tip(point) })),
    rows: {
      spans,
      starts: spans.map(({ left }) => ({ x0: left, x1: left, y0: bottom, y1: top })),
      levels: levels.map((level) => ({ ...level, x0: first, x1: last, y0: level.y, y1: level.y })),
      bands: runs.map(band),
      lines: runs.map((run) => lineOf(run, "mcc")),
      labels: [...levels.map((level) => ({ ...level, x: first + level.place * length, text_align: "left" })), ...labelled.map(spanLabel)],
    },
  };
}

function thresholdsFigure(rows) {
  const best = rows.find((row) => row.best);
  if (!best || rows.length < 2) return null;
  const curves = [["recall", "recall", "warn", 1], ["precision", "precision", "good", 1], ["mcc", "MCC", "accent", 2]];
  const line = ([key, , tone, width]) => {
    const known = rows.filter((row) => row[key] != null);
    return { xs: known.map((row) => row.threshold), ys: known.map((row) => row[key]), line_color: colour(tone), line_width: width };
  };
  const bottom = Math.min(0, ...rows.map((row) => row.mcc ?? 0));
  const between = (row, next, edge) => (next ? (row.threshold + next.threshold) / 2 : edge);
  return {
    height: 220,
    x: [-0.02, 1.02],
    y: [bottom, 1.15],
    tips: rows.map((row, index) => ({
      left: between(row, rows[index - 1], 0),
      right: between(row, rows[index + 1], 1),
      tip: `from ${fixed(row.threshold)}: MCC ${fixed(row.mcc)}, precision ${percent(row.precision ?? NaN)}, recall ${percent(row.recall ?? NaN)}`,
    })),
    rows: {
      best: [{ x0: best.threshold, x1: best.threshold, y0: bottom, y1: best.mcc }],
      lines: curves.map(line),
      labels: curves.map(([, text, tone], index) => ({ x: 0.5 - 0.25 * index, y: 1.15, text, colour: colour(tone), text_align: "left" })),
    },
  };
}

/** Ticks stand at the buckets' bounds, so each bar lies between the two delays that it is about. */
function delayFigure(buckets) {
  const total = sum(buckets.map((bucket) => bucket.pairs));
  if (!total) return null;
  const shown = buckets.slice(0, Math.max(buckets.findLastIndex((bucket) => bucket.pairs) + 1, 4));
  const bounds = ["0", ...shown.map(({ up_to_seconds: bound }) => (bound ? duration(bound, 1) : "∞"))];
  const bars = shown.map(({ pairs }, index) => ({
    left: index + 0.05,
    right: index + 0.95,
    bottom: 0,
    top: pairs / total,
    tip: `${bounds[index]} to ${bounds[index + 1]}: ${plural(pairs, "pair")}, ${percent(pairs / total)}`,
  }));
  return {
    height: 140,
    x: [-0.1, bars.length + 0.3],
    y: [0, 1.1 * Math.max(...bars.map((bar) => bar.top))],
    ticks: bounds,
    tips: bars,
    rows: { bars },
  };
}
