// What Plotly is asked to draw. Each function gives a figure, or null where there is nothing to draw.

const MOST_CLASSES = 40;
const MOST_CLASSES_WITH_COUNTS = 8;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function faint(name, opacity) {
  const channels = colour(name).match(/\w\w/g).map((hex) => parseInt(hex, 16));
  return `rgba(${channels}, ${opacity})`;
}

/** Plotly reads some HTML in its labels, links included. */
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clipped = (text) => literal(text.length > 18 ? `${text.slice(0, 17)}…` : text);

/** Plotly has no time zones: it shows a time as it is written. */
const utc = (milliseconds) => new Date(milliseconds).toISOString().slice(0, -1);

function draw(id, figure) {
  const node = byId(id);
  node.hidden = !figure;
  if (!figure) return;
  node.style.height = `${figure.height}px`;
  const axis = { gridcolor: colour("line"), zeroline: false, fixedrange: true, automargin: true };
  const layout = {
    ...figure.layout,
    width: node.clientWidth,
    height: figure.height,
    margin: { l: 36, r: 8, t: 8, b: 24 },
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: colour("dim") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    xaxis: { ...axis, showgrid: false, ...figure.layout.xaxis },
    yaxis: { ...axis, ...figure.layout.yaxis },
  };
  const described = JSON.stringify([figure.data, layout]);
  if (!window.Plotly || node.described === described) return;
  node.described = described;
  Plotly.react(node, figure.data, layout, { displayModeBar: false });
}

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

function runTraces(run) {
  // Each point stands in the middle of its stretch, and the line reaches to both ends of the run.
  const points = [run[0], ...run, run.at(-1)];
  const x = [run[0].start, ...run.map((point) => (point.start + point.end) / 2), run.at(-1).end].map(utc);
  const edge = (end) => ({ x, y: points.map((p) => p[end]), mode: "lines", line: { width: 0 }, hoverinfo: "skip" });
  const text = points.map(
    (p) => `<b>${fixed(p.mcc)}</b> (${range(p)})<br>${plural(p.pairs, "pair")}<br>${moment(p.from)} to ${moment(p.to)}`,
  );
  return [
    edge("lower"),
    { ...edge("upper"), fill: "tonexty", fillcolor: faint("accent", 0.18) },
    { x, y: points.map((p) => p.mcc), text, hoverinfo: "text", mode: "lines", line: { color: colour("accent") } },
  ];
}

/** When any of the model's alerts fired, as [start, end, names]. */
function firingSpans(task, model) {
  const firing = model.alerts.filter((alert) => alert.state === "firing" && alert.since);
  const changes = [
    ...firing.map((alert) => ({ ...alert, time: alert.since })), // The history may no longer reach back to these.
    ...task.history.filter((change) => change.model === model.name),
  ].sort((a, b) => secondsBetween(b.time, a.time));
  const spans = [];
  const open = new Set();
  for (const { alert, state, time } of changes) {
    if (state === "firing") {
      if (!open.size) spans.push([Date.parse(time), Date.parse(task.clock), new Set()]);
      open.add(alert);
      spans.at(-1)[2].add(alert);
    } else if (open.delete(alert) && !open.size) {
      spans.at(-1)[1] = Date.parse(time);
    }
  }
  return spans;
}

function levelsOf(model) {
  return model.alerts.flatMap(({ alert, threshold, details }) => {
    if (threshold != null) return [{ y: threshold, text: `${alert} below ${threshold}`, tone: "bad", x: 0 }];
    const normal = details.normal_mcc;
    return normal == null ? [] : [{ y: normal, text: `normal ${fixed(normal, 2)}`, tone: "dim", x: 0.5 }];
  });
}

function courseFigure(task, model, timeline) {
  if (!timeline.length) return null;
  const runs = runsOf(timeline);
  const points = runs.flat();
  const first = points[0].start;
  const last = Math.max(points.at(-1).end, Date.parse(task.clock));
  const levels = levelsOf(model);
  const spans = firingSpans(task, model)
    .filter(([, end]) => end >= first)
    .map(([start, end, names]) => ({ start: Math.max(start, first), end, text: [...names].join(", ") }));
  const heights = [...points.flatMap((point) => [point.lower, point.upper]), ...levels.map((level) => level.y)];
  const label = (text, tone) => ({ text: clipped(text), showarrow: false, font: { color: colour(tone) } });
  return {
    height: 260,
    data: runs.flatMap(runTraces),
    layout: {
      hovermode: "x",
      xaxis: { type: "date", range: [utc(first), utc(last + (last - first) / 200)], showspikes: false },
      yaxis: { range: [Math.min(...heights) - 0.08, Math.max(...heights) + 0.08], tickformat: ".2f" },
      shapes: [
        ...spans.flatMap(({ start, end }) => {
          const tall = { x0: utc(start), yref: "paper", y0: 0, y1: 1, layer: "below" };
          return [
            { ...tall, type: "rect", x1: utc(end), fillcolor: faint("bad", 0.12), line: { width: 0 } },
            { ...tall, type: "line", x1: utc(start), line: { width: 1, color: colour("bad") } },
          ];
        }),
        ...levels.map(({ y, tone }) => {
          const line = { width: 1, dash: "dash", color: colour(tone) };
          return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line };
        }),
      ],
      annotations: [
        ...levels.map(({ x, y, text, tone }) => ({
          ...label(text, tone), text: literal(text), bgcolor: faint("card", 0.8), xref: "paper", x, y, yanchor: "top",
        })),
        ...spans.slice(-3).map(({ start, text }) => ({
          ...label(text, "bad"), x: utc(start), xanchor: start > (first + last) / 2 ? "right" : "left", yref: "paper", y: 1,
        })),
      ],
    },
  };
}

/** A cell's colour is its share of its row, so that a rare class shows as clearly as a common one. */
function confusionFigure({ confusion, classes }) {
  if (!confusion.length) return null;
  const shown = classes.slice(0, MOST_CLASSES).sort((a, b) => a.class.localeCompare(b.class, "en", { numeric: true }));
  const counts = new Map(confusion.map((cell) => [JSON.stringify([cell.actual, cell.predicted]), cell.count]));
  const grid = (value) =>
    shown.map((row) =>
      shown.map((column) => {
        const pairs = counts.get(JSON.stringify([row.class, column.class])) ?? 0;
        return value({ row, column, pairs, share: pairs / (row.actual || 1) });
      }),
    );
  const few = shown.length <= MOST_CLASSES_WITH_COUNTS;
  const axis = (text) => ({
    title: { text, standoff: 8 },
    tickvals: shown.map((_, index) => index),
    ticktext: shown.map((each) => clipped(each.class)),
    tickfont: { size: few ? 12 : 10 },
    ticks: "",
    showgrid: false,
  });
  const heat = {
    type: "heatmap",
    z: grid(({ row, column, share }) => (row === column ? share : -Math.sqrt(share))),
    zmin: -1,
    zmax: 1,
    colorscale: [[0, faint("bad", 0.85)], [0.5, faint("bad", 0)], [0.5, faint("accent", 0)], [1, faint("accent", 0.55)]],
    showscale: false,
    xgap: few ? 3 : 1,
    ygap: few ? 3 : 1,
    text: grid(({ pairs, share }) => `<b>${count(pairs)}</b>${shown.length < 5 ? `<br>${percent(share)}` : ""}`),
    texttemplate: few ? "%{text}" : "",
    textfont: { color: colour("text"), size: shown.length < 5 ? 13 : 11 },
    hoverinfo: "text",
    hovertext: grid(
      ({ row, column, pairs, share }) =>
        `actual ${literal(row.class)}, predicted ${literal(column.class)}<br>${count(pairs)}, ${percent(share)} of the row`,
    ),
  };
  return {
    height: few ? 120 + 40 * shown.length : 140 + 14 * shown.length,
    data: [heat],
    layout: { xaxis: axis("predicted"), yaxis: { ...axis("actual"), autorange: "reversed" } },
  };
}

function delayFigure(buckets) {
  const total = sum(buckets.map((bucket) => bucket.pairs));
  if (!total) return null;
  const shown = buckets.slice(0, Math.max(buckets.findLastIndex((bucket) => bucket.pairs) + 1, 4));
  const bars = {
    type: "bar",
    x: shown.map(({ up_to_seconds: bound }) => (bound ? `≤${duration(bound, 1)}` : "later")),
    y: shown.map((bucket) => bucket.pairs / total),
    hovertext: shown.map((bucket) => `${plural(bucket.pairs, "pair")}, ${percent(bucket.pairs / total)}`),
    hoverinfo: "text",
    marker: { color: faint("accent", 0.75) },
  };
  return { height: 130, data: [bars], layout: { yaxis: { tickformat: ".0%", nticks: 4 } } };
}
