// Where the variables are, and which part of the layout is in view.

const picture = byId("picture");
const arrangement = () => data.arrangements[state.arrangement];
const screen = { width: 900, height: 600 };
let frame;

// The layout made for the nearest cut. It goes by the first view, so that all groups of rows share it.
let openingCount;
function nearestFrame() {
  const [first] = data.views;
  openingCount ??= CUTS[OPENING.mode](edgesOf(first), OPENING.limit).length;
  const share = (cutOf(first).length + 1) / (openingCount + 1);
  const distance = (each) => Math.abs(Math.log(each.share / share));
  return arrangement().frames.reduce((best, each) => (distance(each) < distance(best) ? each : best));
}

// Glide to that layout, so that the eye can follow.
function followCut() {
  const [before, next] = [frame, nearestFrame()];
  if (next === before) return;
  frame = next;
  frame.curves ??= new Map(frame.bends.map(([low, high, bend]) => [low * nodes.length + high, bend]));
  const from = nodes.map(({ x = 0, y = 0 }) => [x, y]);
  const still = !before || nodes.length > 1500 || matchMedia("(prefers-reduced-motion)").matches;
  const started = performance.now();
  const step = () => {
    if (frame !== next) return;
    const left = still ? 0 : (1 - Math.min((performance.now() - started) / 300, 1)) ** 2;
    for (const node of nodes) {
      node.x = next.x[node.id] + left * (from[node.id][0] - next.x[node.id]);
      node.y = next.y[node.id] + left * (from[node.id][1] - next.y[node.id]);
    }
    drawSoon();
    if (left) requestAnimationFrame(step);
  };
  step();
}

// The middle and the pixels per unit that fit these points, at one scale for both axes.
function fitting(xs, ys) {
  const [[left, right], [bottom, top]] = [extent(xs), extent(ys)];
  const side = arrangement().tiers ? 190 : 70;
  const scale = Math.min(
    (screen.width - side) / (right - left + 0.6),
    (screen.height - 44) / (top - bottom + 0.4),
    170,
  );
  return { x: (left + right) / 2, y: (bottom + top) / 2, scale: Math.max(scale, 0.01) };
}

function wholeView() {
  const { discs } = arrangement();
  if (!discs)
    return fitting(
      nodes.map((node) => node.x),
      nodes.map((node) => node.y),
    );
  const ends = (centres) => centres.flatMap((centre, k) => [centre - discs.radius[k], centre + discs.radius[k]]);
  return fitting(ends(discs.x), ends(discs.y));
}

// The camera's zoom is relative to the whole view, so it survives a change of the window's size.
function lens() {
  const all = wholeView();
  const { x, y, zoom } = state.camera ?? { ...all, zoom: 1 };
  return { x, y, zoom, scale: all.scale * zoom };
}

// A camera on some variables, or none if they are not much less than the whole.
function cameraOn(some) {
  const { x, y, scale } = fitting(
    some.map((node) => frame.x[node.id]),
    some.map((node) => frame.y[node.id]),
  );
  const zoom = Math.min(0.9 * scale, 60) / wholeView().scale;
  return zoom > 1.2 ? { x, y, zoom } : null;
}

function toLayout(left, top) {
  const { x, y, scale } = lens();
  return { x: x + (left - screen.width / 2) / scale, y: y - (top - screen.height / 2) / scale };
}

function moveCamera(camera) {
  state.camera = camera;
  remember();
  drawSoon();
}

function pan(right, down) {
  const { x, y, zoom, scale } = lens();
  moveCamera({ x: x - right / scale, y: y + down / scale, zoom });
}

function zoomBy(factor, about = lens()) {
  const { x, y, zoom, scale } = lens();
  const by = clamp(factor, 0.7 / zoom, 500 / scale);
  moveCamera({ x: about.x + (x - about.x) / by, y: about.y + (y - about.y) / by, zoom: zoom * by });
}
