// The drawing. Marks keep their size on screen, so it is redrawn whenever the view moves.

const data = JSON.parse(document.getElementById("data").textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function records(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, row) => Object.fromEntries(names.map((name) => [name, columns[name][row]])));
}

const nodes = records(data.nodes);
const edges = records(data.edges).map((edge) => ({ ...edge, source: nodes[edge.source], target: nodes[edge.target] }));

// `shown` passed the slider. During a search, `found` holds the matches and `near` adds their neighbours.
const state = { shown: [], found: null, near: null };
const touched = (edge) => !state.found || state.found.has(edge.source) || state.found.has(edge.target);
const lit = (node) => !state.near || state.near.has(node);

const view = (await Bokeh.embed.embed_item(data.network, "network")).roots[0];
const { x_range: xRange, y_range: yRange } = view.model;
const pixelsPerUnit = () => view.frame.bbox.width / (xRange.end - xRange.start);

function fill(name, rows) {
  const source = view.model.document.get_model_by_name(name);
  source.data = Object.fromEntries(source.columns().map((column) => [column, rows.map((row) => row[column])]));
}

// Fit the view to some nodes, at one scale for both axes.
function frame(some) {
  const { width, height } = view.frame.bbox;
  if (width < 100 || height < 100) return; // hidden, or between two layouts
  const [[left, right], [bottom, top]] = ["x", "y"].map((axis) => {
    const values = some.map((node) => node[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const scale = Math.min((width - 90) / (right - left + 0.2), (height - 60) / (top - bottom + 0.3), some === nodes ? 340 : 110);
  for (const [range, middle, reach] of [
    [xRange, (left + right) / 2, width / scale / 2],
    [yRange, (bottom + top) / 2, height / scale / 2],
  ]) {
    range.setv({ start: middle - reach, end: middle + reach });
    if (some === nodes) range.setv({ reset_start: range.start, reset_end: range.end });
  }
}

// Best connected first, each above or below its node, wherever it covers no other label or node.
function placeLabels(scale) {
  const inView = (node) =>
    node.x > xRange.start && node.x < xRange.end && node.y > yRange.start && node.y < yRange.end;
  const rank = (node) => (state.found?.has(node) ? Infinity : node.links);
  const wanted = nodes.filter((node) => inView(node) && lit(node)).sort((a, b) => rank(b) - rank(a));
  const crowded = wanted.length > 150;
  const standsOut = (node) => rank(node) === Infinity || rank(node) > rank(wanted[30]);
  const points = clamp(Math.round(scale / 9), 11, 15);
  const box = (node, half, rise) => ({ x: node.x, y: node.y, half, rise });
  const apart = (a, b, height) =>
    Math.abs(a.x - b.x) * scale > a.half + b.half || Math.abs((b.y - a.y) * scale + a.rise - b.rise) > height;
  const dots = crowded ? [] : wanted.map((node) => box(node, 0, 0));
  const placed = [];
  for (const [place, node] of (crowded ? wanted.slice(0, 30).filter(standsOut) : wanted).entries()) {
    const half = 0.3 * points * node.label.length + 2;
    const free = [-node.side, node.side]
      .map((side) => box(node, half, side * (node.size / 2 + 0.75 * points)))
      .filter((label) => placed.every((other) => apart(label, other, points + 2)));
    const label = free.find((one) => dots.every((dot) => apart(one, dot, 0.7 * points)));
    if (label || (free.length && (crowded || place < 5))) {
      placed.push({ ...(label ?? free[0]), text: node.label, font: `${points}px` });
    }
  }
  return placed;
}

function draw() {
  const scale = pixelsPerUnit();
  const mostLinks = Math.max(8, ...nodes.map((node) => node.links));
  for (const node of nodes) {
    node.size = clamp(1.7 * Math.sqrt(scale) - 2, 5, 24) * (0.7 + 1.1 * Math.sqrt(node.links / mostLinks));
    if (state.found?.has(node)) node.size = Math.max(1.2 * node.size, 10);
    node.colour = state.found?.has(node) ? "#e8a800" : node.links ? data.colours.node : data.colours.loose;
    node.opacity = lit(node) ? 1 : 0.15;
  }
  const lines = [];
  const heads = [];
  for (const edge of [...state.shown].reverse().sort((a, b) => touched(a) - touched(b))) {
    const { source, target, colour } = edge;
    const opacity = touched(edge) ? edge.opacity : 0.07;
    const width = clamp(scale / 25, 1, 3.6) * (0.35 + edge.strength);
    const angle = Math.atan2(target.y - source.y, target.x - source.x);
    const size = clamp(scale / 12, 4, 7) + 2 * width;
    const back = edge.directed ? (target.size / 2 + 0.6 * size) / scale : 0;
    const [x, y] = [target.x - back * Math.cos(angle), target.y - back * Math.sin(angle)];
    lines.push({ x0: source.x, y0: source.y, x1: x, y1: y, colour, opacity, width });
    if (edge.directed) heads.push({ x, y, size, angle: angle - Math.PI / 2, colour, opacity });
  }
  fill("edges", lines);
  fill("heads", heads);
  fill("nodes", nodes.map((node) => ({ ...node, degree: node.links })));
  fill("labels", placeLabels(scale));
}

let nextFrame;
function drawSoon() {
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(draw);
}

function nodeAt(x, y) {
  const pixels = (node) => Math.hypot(node.x - x, node.y - y) * pixelsPerUnit();
  const nearest = nodes.reduce((best, node) => (pixels(node) < pixels(best) ? node : best));
  return pixels(nearest) <= nearest.size / 2 + 5 ? nearest : null;
}
