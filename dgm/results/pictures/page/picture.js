// The graph as SVG, in pixels. Marks that look alike share one path, which keeps large graphs quick.

const TYPE = 11; // pixels
const MOST_NAMED = 120; // of more variables, only each module's best connected one is named
const point = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
const text = (x, y, words, look = {}) =>
  shape("text", { x: x.toFixed(1), y: y.toFixed(1), dy: "0.35em", ...look }, [words]);
const tint = (colour, share) => {
  const channels = [1, 3, 5].map((at) => Math.round(255 - share * (255 - parseInt(colour.slice(at, at + 2), 16))));
  return `#${channels.map((channel) => channel.toString(16).padStart(2, "0")).join("")}`;
};

// `marks` have a path `d` and its `look`.
function paths(name, marks) {
  const groups = [...grouped(marks, (mark) => Object.values(mark.look).join()).values()];
  const path = (alike) => shape("path", { ...alike[0].look, d: alike.map((mark) => mark.d).join("") });
  return shape("g", { class: name }, groups.map(path));
}

const discsOf = ({ discs }) => (discs ? records(discs) : []);

function discShapes(discs, far) {
  const circles = discs.map(({ left, top, reach, module }) => {
    const colour = (state.tab !== "Factors" && modules[module]?.colour) || style.OTHER_MODULE;
    const fill = tint(colour, far ? 0.6 : 0.14);
    const dashes = modules[module]?.byFactor ? "5 3" : "none";
    return shape("circle", { cx: left, cy: top, r: reach, fill, stroke: colour, "stroke-dasharray": dashes });
  });
  return shape("g", { class: "discs" }, circles);
}

function layerShapes(tiers) {
  const layers = [...grouped(nodes, (node) => tiers[node.id])].flatMap(([tier, members]) => {
    const [top, bottom] = extent(members.map((node) => node.mark.top));
    const margin = 0.5 * lens().scale;
    const band = { y: top - margin, width: screen.width, height: bottom - top + 2 * margin, fill: "#f1f3f6" };
    const title = tier < 0 ? "No tier" : `Tier ${tier + 1}`;
    return [shape("rect", band), text(10, (top + bottom) / 2, title, { fill: style.QUIET, "font-size": 12 })];
  });
  return shape("g", { class: "layers" }, layers);
}

// One line between two discs, as wide as their edges are many.
function bandShapes(edges, discs, discOf) {
  const ends = (edge) => [discOf[edge.source.id], discOf[edge.target.id]].sort((a, b) => a - b);
  const bundles = [...grouped(edges, (edge) => ends(edge).join()).values()];
  const most = largest(bundles.map((bundle) => bundle.length));
  const band = (bundle) => {
    const [a, b] = ends(bundle[0]).map((disc) => discs[disc]);
    const share = bundle.length / most;
    const opacity = ((0.03 + 0.45 * share ** 1.5) * (now.focus ? 0.3 : 1)).toFixed(2);
    const look = { stroke: style.BAND, "stroke-width": (0.5 + 9 * share).toFixed(1), opacity };
    return { d: `M${point(a.left, a.top)}L${point(b.left, b.top)}`, look };
  };
  return paths("bands", bundles.map(band));
}

// How far it is from a node's centre to its outline, in the direction (x, y).
function rim({ radius, straight }, x, y) {
  if (radius * Math.abs(x) < straight * Math.abs(y)) return radius / Math.abs(y);
  return straight * Math.abs(x) + Math.sqrt(Math.max(radius ** 2 - (straight * y) ** 2, 0));
}

const lineWidth = () => clamp(lens().scale / 20, 1, arrangement().discs ? 1.8 : 3.2);

// A line for each pair, the best on top, and a head for each arc.
function edgeMarks(edges, scale, faded) {
  const [lines, heads, drawn] = [[], [], new Set()];
  const unit = lineWidth();
  const mayCurve = (edge) => now.pairs.length <= style.MOST_CURVED * nodes.length || edge.width > style.WIDEST / 2;
  for (const edge of edges) {
    const [a, b, width] = [edge.source.mark, edge.target.mark, unit * edge.width];
    const opacity = +clamp(edge.opacity * faded(edge), now.around.length && now.touches(edge) ? 0.55 : 0.02, 1).toFixed(
      2,
    );
    const bend =
      2 * ((mayCurve(edge) && frame.curves.get(edge.pair)) || 0) * Math.sign(edge.target.id - edge.source.id);
    const control = [(a.left + b.left) / 2 + bend * (b.top - a.top), (a.top + b.top) / 2 - bend * (b.left - a.left)];
    let end = [b.left, b.top];
    if (edge.directed) {
      const angle = Math.atan2(b.top - control[1], b.left - control[0]);
      const [x, y, size] = [Math.cos(angle), Math.sin(angle), clamp(scale / 6, 3, 9) + 1.6 * width];
      const back = (length, aside = 0) => [b.left - length * x + aside * y, b.top - length * y - aside * x];
      const tip = rim(b, x, y);
      end = back(tip + size);
      const corners = [back(tip), back(tip + size, 0.42 * size), back(tip + size, -0.42 * size)];
      const fill = (edge.direction ?? 1) < style.SURE_DIRECTION ? "white" : edge.colour;
      const d = `M${corners.map((corner) => point(...corner)).join("L")}Z`;
      heads.push({
        d,
        look: { fill, stroke: edge.colour, opacity },
        left: (end[0] + corners[0][0]) / 2,
        top: (end[1] + corners[0][1]) / 2,
      });
    }
    if (drawn.has(edge.pair)) continue;
    drawn.add(edge.pair);
    const dashes = data.directed && !edge.directed ? "6 4" : "none";
    const look = {
      fill: "none",
      stroke: edge.colour,
      "stroke-width": width.toFixed(2),
      opacity,
      "stroke-dasharray": dashes,
    };
    const d = `M${point(a.left, a.top)}${bend ? `Q${point(...control)} ` : "L"}${point(...end)}`;
    const along = [0.15, 0.3, 0.5, 0.7, 0.85].map((t) => ({
      left: a.left + t * (b.left - a.left),
      top: a.top + t * (b.top - a.top),
    }));
    lines.push({ d, look, order: width * opacity, along });
  }
  return { lines: lines.sort((a, b) => a.order - b.order), heads };
}

const isLit = (node) => !now.lit || now.lit.has(node);

function paint(node) {
  if (state.tab !== "Factors") return nodeColour(node);
  const loading = Math.round(data.loadings[state.factor][node.id] / 10) / 10;
  return tint(loading > 0 ? style.POSITIVE : style.NEGATIVE, Math.min(1.3 * Math.abs(loading), 1));
}

function nodeMark(node) {
  const { left, top, radius, straight } = node.mark;
  const [r, side] = [radius.toFixed(1), 2 * straight];
  const half = (way) => `h${(way * side).toFixed(1)}a${r} ${r} 0 0 1 0 ${way * 2 * r}`;
  const picked = now.focus?.has(node) && state.module === null;
  const look = {
    fill: tint(paint(node), isLit(node) ? 1 : 0.25),
    stroke: tint(node.settled === false ? style.NEGATIVE : style.INK, isLit(node) ? 1 : 0.25),
    "stroke-width": picked ? 2 : clamp(Math.round(radius) / 10, 0.2, 0.8) + (node.settled === false ? 1 : 0),
  };
  return { d: `M${point(left - straight, top - radius)}${half(1)}${half(-1)}Z`, look };
}

// Best connected first, each where it is clear of other text and covers the fewest marks.
function namesBeside(visible, lines, heads, taken) {
  const rank = (node) => (now.around.includes(node) ? Infinity : node.degree);
  let wanted = visible.filter(isLit).sort((a, b) => rank(b) - rank(a));
  if (wanted.length > MOST_NAMED) wanted = wanted.filter((node) => node.degree);
  if (wanted.length > MOST_NAMED) {
    const bestOfEach = [...grouped(wanted, (node) => node.module).values()].map(([best]) => best);
    wanted = bestOfEach.slice(0, 12);
  }
  const obstacles = [
    [20, heads],
    [15, visible.map((node) => node.mark)],
    [1, lines.length > 500 ? [] : lines.flatMap((line) => line.along)],
  ];
  const names = [];
  for (const node of wanted) {
    const { left, top, radius } = node.mark;
    const half = (0.92 * TYPE * node.width) / 2 + 1;
    const [up, beside] = [radius + 0.75 * TYPE, half + radius + 2];
    const under = (spot) => (mark) =>
      Math.abs(mark.left - spot.left) < half + 2 && Math.abs(mark.top - spot.top) < TYPE - 1;
    const covered = (spot) => sum(obstacles.map(([cost, marks]) => cost * marks.filter(under(spot)).length));
    const clear = (spot) =>
      Math.abs(spot.left - screen.width / 2) < screen.width / 2 - half &&
      taken.every(
        (other) => Math.abs(other.left - spot.left) > other.half + half || Math.abs(other.top - spot.top) > TYPE + 1,
      );
    const spots = [
      [0, -up],
      [0, up],
      [beside, 0],
      [-beside, 0],
      [half, -up],
      [-half, -up],
      [half, up],
      [-half, up],
    ]
      .map(([right, down]) => ({ left: left + right, top: top + down, half }))
      .filter(clear)
      .map((spot) => ({ ...spot, covered: covered(spot) }));
    const [spot] = spots.sort((a, b) => a.covered - b.covered);
    if (!spot) continue;
    taken.push(spot);
    names.push(text(spot.left, spot.top, node.text));
  }
  return names;
}

// Give every node its `mark` on the screen. Returns the size of type if names fit inside the nodes, or 0.
function placeMarks({ x, y, scale }) {
  const type = Math.min(frame.em * scale, 15);
  const inside = type >= 9;
  const most = Math.max(8, largest(nodes.map((node) => node.degree)));
  for (const node of nodes) {
    const dot =
      Math.min((state.tab === "Factors" ? 0.3 : 0.2) * scale, 7.5) * (0.9 + 0.7 * Math.sqrt(node.degree / most));
    node.mark = {
      left: screen.width / 2 + (node.x - x) * scale,
      top: screen.height / 2 - (node.y - y) * scale,
      radius: inside ? style.HALF_HEIGHT * type : Math.max(dot, now.around.length && now.lit.has(node) ? 4 : 0.9),
      straight: inside ? node.straight * type : 0,
    };
  }
  return inside ? type : 0;
}

let legendKeys = [];

function draw() {
  const view = lens();
  const type = placeMarks(view);
  const { discOf, tiers } = arrangement();
  const discs = discsOf(arrangement()).map((disc) => ({
    ...disc,
    left: screen.width / 2 + (disc.x - view.x) * view.scale,
    top: screen.height / 2 - (disc.y - view.y) * view.scale,
    reach: disc.radius * view.scale,
  }));
  const far = discs.length > 0 && view.scale < 2.2; // variables would be specks
  const onScreen = ({ mark }) =>
    Math.abs(mark.left - screen.width / 2) < screen.width / 2 + 20 &&
    Math.abs(mark.top - screen.height / 2) < screen.height / 2 + 20;
  const followed = (edge) => now.around.length > 0 && now.touches(edge);
  const visible = nodes.filter((node) => onScreen(node) && (!far || (now.around.length && now.lit.has(node))));

  // Edges between discs are drawn one by one if they are few, or few are in focus or in sight; the rest as bands.
  const crosses = (edge) => discOf !== undefined && discOf[edge.source.id] !== discOf[edge.target.id];
  const crossing = now.edges.filter((edge) => crosses(edge) && !followed(edge));
  const inSight = crossing.filter((edge) => onScreen(edge.source) && onScreen(edge.target));
  const single = new Set(
    [crossing, crossing.filter(now.touches), inSight, []].find((some) => some.length <= style.MOST_CROSSING),
  );
  const banded = crossing.filter((edge) => !single.has(edge));
  const wanted = now.edges.filter((edge) => {
    if (followed(edge)) return true;
    return crosses(edge) ? single.has(edge) : !far && (onScreen(edge.source) || onScreen(edge.target));
  });
  const edges = wanted.filter((edge, place) => place < style.MOST_DRAWN || followed(edge));
  const faded = (edge) => {
    if (!now.touches(edge)) return 0.15;
    if (state.tab === "Factors" && !now.focus) return 0.25;
    return crosses(edge) && !followed(edge) && !now.view.groups ? style.CROSSING_OPACITY : 1;
  };
  const { lines, heads } = edgeMarks(edges, view.scale, faded);

  const titled = discs.filter((disc) => disc.reach > 9);
  const taken = titled.map(({ left, top, reach, title }) => ({ left, top: top - reach - 7, half: 4 * title.length }));
  const titles = titled.map((disc, k) => text(taken[k].left, taken[k].top, disc.title, { "font-weight": 600 }));
  const inner = (node) => text(node.mark.left, node.mark.top, node.text, { opacity: isLit(node) ? 1 : 0.3 });
  const lettering = { "text-anchor": "middle", fill: style.INK, "font-size": TYPE };
  const halo = {
    stroke: "white",
    "stroke-width": 3,
    "stroke-opacity": 0.8,
    "stroke-linejoin": "round",
    "paint-order": "stroke",
  };
  picture.setAttribute("viewBox", `0 0 ${screen.width} ${screen.height}`);
  picture.replaceChildren(
    tiers ? layerShapes(tiers) : "",
    bandShapes(banded, discs, discOf),
    discShapes(discs, far),
    paths("edges", lines),
    paths("nodes", visible.map(nodeMark)),
    shape("g", { class: "titles", ...lettering, ...halo }, titles),
    type
      ? shape("g", { class: "names", ...lettering, "font-size": type.toFixed(1) }, visible.map(inner))
      : shape("g", { class: "names", ...lettering, ...halo }, namesBeside(visible, lines, heads, taken)),
    paths("heads", heads),
  );
  legendKeys = legend(banded.length, wanted.length - edges.length, far);
  byId("legend").replaceChildren(
    ...legendKeys.map(([icon, words]) =>
      element("span", {}, icon ? shape("svg", { width: 20, height: 12 }, [icon]) : "", words),
    ),
  );
}

let nextDrawing;
function drawSoon() {
  cancelAnimationFrame(nextDrawing);
  nextDrawing = requestAnimationFrame(draw);
}
