// The three charts, drawn by BokehJS. Each is built once, and after that only its data changes.

const LEAST_DRAG = 6;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const field = (name) => ({ field: name });
const font = (prefix, size = 11) => ({
  [`${prefix}font`]: getComputedStyle(document.body).fontFamily,
  [`${prefix}font_size`]: `${size}px`,
  [`${prefix}font_style`]: "normal",
  [`${prefix}color`]: colour("dim"),
});

/** A frame in the page's style, and glyphs that are fed with rows. */
class Chart {
  constructor(options = {}) {
    this.layers = {};
    this.plot = Bokeh.Plotting.figure({
      x_range: new Bokeh.Range1d(),
      y_range: new Bokeh.Range1d(),
      sizing_mode: "stretch_width",
      tools: [],
      toolbar_location: null,
      context_menu: null,
      background_fill_color: null,
      border_fill_color: null,
      outline_line_color: null,
      ...options,
    });
    for (const axis of [...this.plot.xaxes, ...this.plot.yaxes]) {
      const lines = { axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null };
      axis.setv({ ...lines, major_tick_out: 0, ...font("major_label_text_"), ...font("axis_label_text_", 12) });
    }
    this.plot.xgrid.grid_line_color = null;
    this.plot.ygrid.grid_line_color = colour("line");
  }

  /** `look` may take any property from the rows, as `field(name)`. */
  layer(name, glyph, look) {
    const columns = Object.values(look).flatMap((value) => value?.field ?? []);
    const source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(columns.map((each) => [each, []])) });
    this.plot[glyph]({ ...look, source });
    this.layers[name] = { source, columns };
  }

  labels() {
    const place = { ...fields("x", "y", "text", "text_align"), text_baseline: "top", padding: 3 };
    this.layer("labels", "text", { ...place, ...font("text_"), text_color: field("colour") });
  }

  update({ height, x, y, rows, ticks }) {
    this.plot.height = height;
    this.plot.x_range.setv({ start: x[0], end: x[1] });
    this.plot.y_range.setv({ start: y[0], end: y[1] });
    if (ticks) {
      this.plot.xaxes[0].setv({
        ticker: new Bokeh.FixedTicker({ ticks: [...ticks.keys()] }),
        major_label_overrides: new Map(ticks.entries()),
        major_label_orientation: ticks.length > 12 ? "vertical" : "horizontal",
      });
    }
    for (const [name, { source, columns }] of Object.entries(this.layers)) {
      source.data = Object.fromEntries(columns.map((each) => [each, rows[name].map((row) => row[each])]));
    }
  }
}

const fields = (...names) => Object.fromEntries(names.map((name) => [name, field(name)]));
const BOX = fields("left", "right", "bottom", "top");

const BUILDERS = {
  "trend-chart"() {
    const chart = new Chart({ x_axis_type: "datetime" });
    const formats = { seconds: "%T", minsec: "%T", minutes: "%H:%M", hourmin: "%H:%M", hours: "%H:%M", days: "%b %d" };
    chart.plot.xaxis.formatter = new Bokeh.DatetimeTickFormatter(formats);
    chart.layer("spans", "quad", { ...BOX, fill_color: colour("bad"), fill_alpha: 0.12, line_color: null });
    const segment = fields("x0", "y0", "x1", "y1");
    chart.layer("starts", "segment", { ...segment, line_color: colour("bad") });
    chart.layer("levels", "segment", { ...segment, line_color: field("colour"), line_dash: "dashed" });
    const run = fields("xs", "ys");
    chart.layer("bands", "patches", { ...run, fill_color: colour("accent"), fill_alpha: 0.18, line_color: null });
    chart.layer("lines", "multi_line", { ...run, line_color: colour("accent"), line_width: 2, line_join: "round" });
    chart.labels();
    return chart;
  },

  "thresholds-chart"() {
    const chart = new Chart({ x_axis_label: "score threshold" });
    chart.layer("best", "segment", { ...fields("x0", "y0", "x1", "y1"), line_color: colour("accent"), line_dash: "dashed" });
    chart.layer("lines", "multi_line", fields("xs", "ys", "line_color", "line_width"));
    chart.labels();
    return chart;
  },

  "delay-chart"() {
    const chart = new Chart();
    chart.plot.yaxis.formatter = new Bokeh.NumeralTickFormatter({ format: "0%" });
    chart.plot.yaxes[0].ticker.desired_num_ticks = 3;
    chart.layer("bars", "quad", { ...BOX, fill_color: colour("accent"), fill_alpha: 0.75, line_color: null });
    return chart;
  },
};

/** By the id of their element. A change of colour scheme builds them anew. */
const charts = {};

/** Shows a figure, or with null hides the chart. */
function draw(id, figure) {
  const node = byId(id);
  node.hidden = !figure;
  if (!figure) return;
  node.style.height = `${figure.height}px`;
  if (!window.Bokeh?.Plotting) return;
  const fresh = charts[id]?.scheme !== colour("card");
  if (fresh) {
    Bokeh.logger.set_level("warn");
    charts[id]?.view.then((view) => view.remove());
    charts[id] = { scheme: colour("card"), chart: BUILDERS[id]() };
  }
  const described = JSON.stringify(figure);
  if (charts[id].described !== described) charts[id].chart.update(figure);
  charts[id].described = described;
  charts[id].tips = figure.tips;
  if (fresh) {
    charts[id].view = Bokeh.Plotting.show(charts[id].chart.plot, node);
    charts[id].view.then(async (view) => {
      await view.ready;
      charts[id].frame = view.frame;
      node.classList.add("drawn");
    });
  }
}

/** The value on a chart's x axis at this distance from the screen's left edge. */
function valueAt(node, clientX) {
  return charts[node.id]?.frame?.x_scale.invert(clientX - node.getBoundingClientRect().left);
}

/** A figure's `tips` each cover a stretch of its x axis. */
function tipAt(node, clientX) {
  const x = valueAt(node, clientX);
  return charts[node.id]?.tips.find(({ left, right }) => left <= x && x < right)?.tip;
}

/** Calls `chosen` with the lower and the upper x value, once the pointer has been dragged across the chart. */
function onDrag(node, chosen) {
  let from = null;
  const shade = (to) => {
    const edge = node.getBoundingClientRect().left;
    node.style.setProperty("--from", `${Math.min(from, to) - edge}px`);
    node.style.setProperty("--width", `${Math.abs(to - from)}px`);
  };
  const end = () => {
    shade(from);
    from = null;
  };
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !charts[node.id]?.frame) return;
    from = event.clientX;
    node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => from !== null && shade(event.clientX));
  node.addEventListener("pointercancel", end);
  node.addEventListener("pointerup", ({ clientX: to }) => {
    if (from !== null && Math.abs(to - from) >= LEAST_DRAG) chosen(valueAt(node, Math.min(from, to)), valueAt(node, Math.max(from, to)));
    end();
  });
}
