// Small charts of whichever figures the method gives.

const PLOT = { left: 44, right: 308, top: 10, bottom: 118 };
const brief = (value) => String(+value.toPrecision(3)).replace("-", "−");
const across = (value, [low, high]) => PLOT.left + ((PLOT.right - PLOT.left) * (value - low)) / (high - low || 1);
const upward = (value, [low, high]) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - low)) / (high - low || 1);

function chart(title, caption, marks, xLabels, yLabels) {
  const labels = [
    text(PLOT.left, PLOT.bottom + 12, xLabels[0]),
    text(PLOT.right, PLOT.bottom + 12, xLabels[1], { "text-anchor": "end" }),
    ...[PLOT.bottom, PLOT.top].map((y, place) => text(PLOT.left - 6, y, yLabels[place], { "text-anchor": "end" })),
  ];
  const floor = shape("path", { d: `M${PLOT.left} ${PLOT.bottom}H${PLOT.right}`, stroke: style.OTHER_MODULE });
  const plot = shape("svg", { viewBox: "0 0 310 138", "font-size": 10, fill: style.QUIET }, [
    floor,
    ...marks,
    ...labels,
  ]);
  return element("div", {}, element("h2", {}, title), element("p", { className: "note" }, caption), plot);
}

// `marked` is the part of `values` to draw in `colour`. A bar of one value is still tall enough to see.
function histogram(title, caption, values, { marked = values, colour = style.POSITIVE, range } = {}) {
  const known = values.filter((value) => value != null);
  if (!known.length) return "";
  const [low, high] = range ?? extent(known);
  const bins = (some) => grouped(some, (value) => Math.min(Math.floor((20 * (value - low)) / (high - low || 1)), 19));
  const tallest = largest([...bins(known).values()].map((bin) => bin.length));
  const bars = (some, fill) =>
    [...bins(some.filter((value) => value != null))].map(([bin, { length }]) => {
      const y = Math.min(upward(length, [0, tallest]), PLOT.bottom - 3);
      const bar = { x: across(bin, [0, 20]), y, width: 12, height: PLOT.bottom - y, fill };
      return shape("rect", bar, [shape("title", {}, [whole(length)])]);
    });
  const marks = [...bars(known, style.OTHER_MODULE), ...bars(marked, colour)];
  return chart(title, caption, marks, [low, high].map(brief), ["0", whole(tallest)]);
}

function penaltyChart({ path, penalty }) {
  if (!path) return "";
  const [xs, ys] = [extent(path.penalty.map(Math.log)), extent(path.criterion)];
  const points = path.penalty.map((level, k) => point(across(Math.log(level), xs), upward(path.criterion[k], ys)));
  const marks = [shape("path", { d: `M${points.join("L")}`, fill: "none", stroke: style.POSITIVE, "stroke-width": 2 })];
  if (typeof penalty === "number") {
    const d = `M${across(Math.log(penalty), xs)} ${PLOT.top}V${PLOT.bottom}`;
    marks.push(shape("path", { d, stroke: style.NEGATIVE, "stroke-dasharray": "4 3" }));
  }
  const caption = "The criterion along the path of penalties. The dashed line is the one chosen.";
  return chart("Choice of the penalty", caption, marks, extent(path.penalty).map(brief), ys.map(brief));
}

function showCharts() {
  const of = (rows, name) => rows.map((row) => row[name]);
  const convergence = (name, title, caption) =>
    histogram(title, caption + (unsettled.length ? " Red ones did not settle." : ""), of(nodes, name), {
      marked: of(unsettled, name),
      colour: style.NEGATIVE,
    });
  const charts = [
    histogram(
      "Probabilities",
      "Of all the candidates; the selected ones are blue.",
      of(edgesOf(now.view), "probability"),
      {
        marked: of(now.edges, "probability"),
        range: [0, 1],
      },
    ),
    histogram("Weights", "Of the selected edges.", of(now.edges, "weight")),
    convergence("rhat", "Convergence: R-hat", "For each variable; near 1 where the chains agree."),
    convergence("mc_error", "Monte Carlo error", "For each variable, the seed's effect on a probability."),
    histogram("Monte Carlo error", "For each arc, the seed's effect on its probability.", data.charts.errors),
    penaltyChart(data.charts),
  ];
  byId("charts").replaceChildren(...charts.filter(Boolean));
}
