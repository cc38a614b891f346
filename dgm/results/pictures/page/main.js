// The controls. Each changes `state`, and the whole page is then drawn from that alone.

const [mode, slider, limit, search] = ["mode", "slider", "limit", "search"].map(byId);
const atHalf =
  data.posterior &&
  data.views.every((view) => edgesOf(view).every((edge) => edge.selected === +(edge.probability > 0.5)));
const MODES = {
  own: atHalf ? "Selected: probability above 0.5" : "The method's own selection",
  ...(data.hasProbabilities && { threshold: data.posterior ? "Probability above" : "Bootstrap share above" }),
  ...(data.posterior && { fdr: "False discovery rate at most" }),
  top: "The best edges, up to",
};
const SLIDES = data.hasProbabilities ? "threshold" : "top"; // what moving the slider turns the selection into

function rangeOf(kind) {
  const most = Math.max(edgesOf(now.view).length, 1);
  return {
    threshold: { min: 0, max: 1, step: 0.01 },
    fdr: { min: 0.01, max: 0.5, step: 0.01 },
    top: { min: 1, max: most, step: 1 },
  }[kind];
}

const firstLimit = (kind) => ({ own: null, threshold: 0.5, fdr: 0.1, top: Math.max(now.edges.length, 1) })[kind];

function showControls() {
  const own = state.mode === "own";
  const kind = own ? SLIDES : state.mode;
  mode.value = state.mode;
  Object.assign(slider, rangeOf(kind), { value: state.limit ?? firstLimit(kind), className: own ? "idle" : "" });
  limit.hidden = own;
  Object.assign(limit, rangeOf(kind));
  if (document.activeElement !== limit) limit.value = state.limit;
  if (search.value !== state.query) search.value = state.query;
  byId("arrangement").selectedIndex = state.arrangement;
  if (data.views.length > 1)
    showTabs(
      byId("views"),
      data.views.map((view) => view.title),
      state.view,
      (view) => change({ view }),
    );
  byId("command").textContent = command();
  byId("copy").textContent = "Copy command";
  byId("save-edges").textContent = `Download ${counted(now.listed.length, now.noun)}`;
  byId("omitted").textContent = now.short
    ? `This page holds only the best ${whole(edgesOf(now.view).length)} of ${counted(now.view.candidates, "candidate")}, so ` +
      "its counts, lists and picture may be incomplete for this selection. The command below the picture lists them all."
    : "";
}

function showTotals() {
  const { edges, pairs, noun } = now;
  const wrong = sum(edges.map((edge) => 1 - edge.probability));
  const errors = noun === "arc" ? "false or reversed" : "false";
  const totals = [
    [whole(edges.length), plural(edges.length, noun)],
    noun === "arc" && [whole(pairs.length), `linked ${plural(pairs.length, "pair")}`],
    data.calibrated &&
      edges.length && [fixed(wrong, 1), `expected to be ${errors} (${fixed((100 * wrong) / edges.length, 1)}%)`],
    modules.length > 1 && [whole(modules.length), "modules"],
    data.loadings.length && [whole(data.loadings.length), plural(data.loadings.length, "hidden factor")],
  ];
  byId("totals").replaceChildren(
    ...totals.filter(Boolean).map(([count, words]) => element("li", {}, element("b", {}, count), words)),
  );
}

function show() {
  now = present();
  followCut();
  for (const part of [showControls, showTotals, showPanel, showEdges, showVariables, showCharts, draw]) part();
}

// The history keeps the state, for Back and for reloading. One that an earlier report left there is ignored.
let remembering;
const snapshot = () => ({ report: source.length, state });

function remember() {
  clearTimeout(remembering);
  remembering = setTimeout(() => history.replaceState(snapshot(), ""), 120); // browsers limit the rate
}

function recall() {
  clearTimeout(remembering);
  Object.assign(state, history.state?.report === source.length ? history.state.state : OPENING);
  show();
}

function change(choices) {
  Object.assign(state, choices);
  remember();
  show();
}

const UNFOCUSED = { around: [], module: null, query: "" };

function aim(choices) {
  Object.assign(state, UNFOCUSED, choices);
  now = present();
  change({ camera: now.lit ? cameraOn([...now.lit]) : null });
}

// A step that Back undoes.
function step(move) {
  history.replaceState(snapshot(), "");
  move();
  history.pushState(snapshot(), "");
}

const focusOn = (choices) => step(() => aim(choices));

mode.append(...Object.entries(MODES).map(([value, words]) => element("option", { value }, words)));
mode.onchange = () => change({ mode: mode.value, limit: firstLimit(mode.value) });
slider.oninput = () => change({ mode: state.mode === "own" ? SLIDES : state.mode, limit: slider.valueAsNumber });
limit.oninput = () => {
  const value = limit.valueAsNumber;
  const valid = {
    threshold: value >= 0 && value <= 1,
    fdr: value > 0 && value < 1,
    top: Number.isInteger(value) && value > 0,
  };
  if (valid[state.mode]) change({ limit: value });
};
limit.onblur = showControls;
byId("arrangement").append(...data.arrangements.map(({ title }) => element("option", {}, `Laid out by ${title}`)));
byId("arrangement").hidden = data.arrangements.length < 2;
byId("arrangement").onchange = ({ target }) => change({ arrangement: target.selectedIndex, camera: null });
search.oninput = () => {
  const found = matches(search.value);
  aim({ query: search.value, around: found?.length === 1 ? [found[0].id] : [] });
};
byId("reset").onclick = () => step(() => change(OPENING));
byId("close").onclick = () => focusOn({});
byId("zoom-in").onclick = () => zoomBy(1.6);
byId("zoom-out").onclick = () => zoomBy(1 / 1.6);
byId("zoom-all").onclick = () => moveCamera(null);
byId("copy").onclick = copyCommand;
byId("save-edges").onclick = saveEdges;
byId("save-picture").onclick = savePicture;

// On paper the picture is scaled as it stands, so that it shows what the screen did.
function measure() {
  const { clientWidth: width, clientHeight: height } = byId("frame");
  if (width && height && !matchMedia("print").matches) Object.assign(screen, { width, height });
  drawSoon();
}

onpopstate = recall;
new ResizeObserver(measure).observe(byId("frame"));
measure();
recall();
document.body.dataset.ready = "true";
