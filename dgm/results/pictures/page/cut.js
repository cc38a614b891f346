// The run, what the reader has chosen, and the edges that follow from that. The cuts are those of `dgm edges`.

const source = byId("data").textContent;
const data = JSON.parse(source);
const { style } = data;
const nodes = records(data.nodes);
const modules = records(data.modules).map((module) => ({ ...module, members: [] }));
for (const node of nodes) modules[node.module]?.members.push(node);
const unsettled = nodes.filter((node) => node.settled === false);
const nodeColour = (node) => modules[node.module]?.colour ?? style.LOOSE_NODE;

// All that decides what the page shows. `around` lists variables; `camera` is null for the whole graph.
const OPENING = { ...data.opening, module: null, query: "", tab: "Modules", factor: 0, arrangement: 0, camera: null };
const state = { ...OPENING };

function edgesOf(view) {
  view.rows ??= records(view.edges).map((edge) => {
    const [colour, width, opacity] = view.looks[edge.look];
    const pair = Math.min(edge.source, edge.target) * nodes.length + Math.max(edge.source, edge.target);
    return Object.assign(edge, {
      source: nodes[edge.source],
      target: nodes[edge.target],
      pair,
      colour,
      width,
      opacity,
    });
  });
  return view.rows;
}

// Each takes the candidates, best first.
const CUTS = {
  own: (edges) => edges.filter((edge) => edge.selected),
  threshold: (edges, limit) => edges.filter((edge) => edge.probability > limit),
  top: (edges, limit) => edges.slice(0, limit),
  fdr(edges, limit) {
    let wrong = 0;
    return edges.filter((edge, place) => (wrong += 1 - edge.probability) / (place + 1) - 1e-12 <= limit);
  },
};
const cutOf = (view) => CUTS[state.mode](edgesOf(view), state.limit);

// The two arcs of a pair are one link.
function links(edges) {
  const seen = new Set();
  return edges.filter((edge) => !seen.has(edge.pair) && seen.add(edge.pair));
}

function matches(query) {
  const fold = (text) => text.replace(/\s+/g, " ").trim().toLowerCase();
  const wanted = fold(query);
  if (!wanted) return null;
  const tests = [
    (node) => node.name === query,
    (node) => fold(node.name) === wanted || fold(node.label ?? "") === wanted,
    (node) => fold(`${node.name} ${node.label ?? ""}`).includes(wanted),
  ];
  return nodes.filter(tests.find((test) => nodes.some(test)) ?? (() => false));
}

// What follows from `state`. It also gives each node its figures at this cut.
function present() {
  const view = data.views[state.view];
  const edges = cutOf(view);
  for (const node of nodes) {
    Object.assign(node, { degree: 0, strength: 0, influence: 0, bridge: 0 });
    for (const name of ["strength_lower", "strength_upper", "predictability", "hub_probability"]) {
      node[name] = view.central[name]?.[node.id];
    }
  }
  const pairs = links(edges);
  for (const { source, target, size, colour } of pairs) {
    const bridges = source.module !== target.module || source.module < 0;
    for (const end of [source, target]) {
      end.degree += 1;
      end.strength += Math.abs(size ?? 0);
      if (colour !== style.UNSIGNED) end.influence += size;
      if (bridges) end.bridge += Math.abs(size ?? 0);
    }
  }
  const around = state.around.map((id) => nodes[id]);
  const found = matches(state.query);
  const chosen = around.length ? around : (modules[state.module]?.members ?? found);
  const focus = chosen?.length ? new Set(chosen) : null;
  const touches = (edge) => !focus || focus.has(edge.source) || focus.has(edge.target);
  const listed = around.length ? edges.filter(touches) : edges;
  const lit =
    focus && new Set([...focus, ...(around.length ? listed.flatMap((edge) => [edge.source, edge.target]) : [])]);
  const held = edgesOf(view).length;
  const short = state.mode === "own" ? edges.length < view.selected : held < view.candidates && edges.length === held;
  const noun = view.groups ? "difference" : "direction" in view.edges && data.posterior ? "arc" : "edge";
  return { view, edges, pairs, around, found, focus, lit, touches, listed, short, noun };
}

let now;

function command() {
  const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
  const limit = state.mode === "own" ? "" : `--${state.mode} ${state.limit}`;
  const around = now.around.map((node) => `--around ${quoted(node.name)}`);
  return ["dgm edges", data.run, now.view.flags, limit, ...around].filter(Boolean).join(" ");
}
