// The panel beside the picture: modules, central variables and hidden factors, or whatever is in focus.

const SIDE_ROWS = 100;

function nameOf(node) {
  const label = node.label ? element("small", {}, node.label) : "";
  return button(() => focusOn({ around: [node.id] }), swatch(nodeColour(node)), element("span", {}, node.name), label);
}

const weighted = () => "size" in now.view.edges;
const byStrength = (some) => [...some].sort((a, b) => b.strength - a.strength || b.degree - a.degree);
const NAME = { title: "Variable", cell: nameOf, value: (node) => node.name };
const degreeColumn = () =>
  numbers(now.view.groups ? "Differences" : data.directed ? "Links" : "Edges", (node) => node.degree, whole);

function strengthColumn(some) {
  const range = [0, largest(some.map((node) => Math.max(node.strength, node.strength_upper ?? 0)))];
  const cell = (node) => axis(node.strength, node.strength_lower, node.strength_upper, range, style.UNSIGNED);
  return { title: "Strength", className: "span", cell };
}

const variablesPanel = (title, note, some) => ({
  title,
  note,
  rows: byStrength(some),
  columns: [NAME, degreeColumn(), weighted() && strengthColumn(some)],
});

function neighboursPanel(centre) {
  const other = (edge) => (edge.source === centre ? edge.target : edge.source);
  const way = (edge) => (!edge.directed ? "—" : edge.source === centre ? "→" : "←");
  const has = (name) => name in now.view.edges;
  const facts = [
    centre.label,
    `${counted(centre.degree, "neighbour")} in this selection`,
    modules[centre.module] && `Module ${modules[centre.module].title}`,
    centre.predictability != null &&
      `The other variables explain ${fixed(100 * centre.predictability, 0)}% of its variance`,
    centre.settled === false && "Its chains did not settle, so its probabilities are imprecise",
  ];
  return {
    title: centre.name,
    note: `${facts.filter(Boolean).join(". ")}. ${has("weight") ? data.weightMeaning : ""}`,
    rows: [...now.listed].sort((a, b) => Math.abs(b.size) - Math.abs(a.size)),
    columns: [
      now.listed.some((edge) => edge.directed) && { title: "", cell: way },
      { title: "Neighbour", cell: (edge) => nameOf(other(edge)) },
      ...certaintyColumns().filter((_, place) => !has("direction") || place),
      ...weightColumns(),
    ],
  };
}

function modulesPanel() {
  const inside = grouped(now.pairs, (edge) => (edge.source.module === edge.target.module ? edge.source.module : -1));
  const loose = nodes.filter((node) => node.module < 0).length;
  const cell = (module) => {
    const leaders = element("small", {}, (module.byFactor ? "Hidden factor: " : "") + module.leaders.join(", "));
    return button(() => focusOn({ module: module.id }), swatch(module.colour), element("b", {}, module.title), leaders);
  };
  const origin = data.ownModules
    ? "Your own groups of variables."
    : `Variables that ${data.loadings.length ? "hidden factors or " : ""}the method's own edges tie together.`;
  return {
    title: counted(modules.length, "module"),
    note: origin + (loose ? ` In none: ${counted(loose, "variable")}.` : ""),
    rows: modules,
    columns: [
      { title: "Module", cell },
      numbers("Variables", (module) => module.members.length, whole),
      numbers(
        now.view.groups ? "Differences within" : "Edges within",
        (module) => inside.get(module.id)?.length ?? 0,
        whole,
      ),
    ],
  };
}

function centralPanel() {
  const linked = nodes.filter((node) => node.degree);
  const order = weighted() ? "the sum of their edges' absolute weights" : "their number of edges";
  if (!("hub_probability" in now.view.central)) {
    return variablesPanel(
      "Most connected",
      `By ${order} in this selection. This run gives no uncertainty for that ranking.`,
      linked,
    );
  }
  const sure = nodes.filter((node) => node.hub_probability >= style.SURE_HUB).length;
  const note =
    `By ${order} in this selection, with a 95% interval for the true sum. ` +
    `Hub is the probability of being among the top ${100 * style.HUB_SHARE}%. ` +
    (sure
      ? `It is ${style.SURE_HUB} or more for ${counted(sure, "variable")}.`
      : "No variable stands out as a hub.");
  const panel = variablesPanel("Central variables", note, linked);
  return { ...panel, columns: [...panel.columns, numbers("Hub", (node) => node.hub_probability)] };
}

function factorsPanel() {
  const cell = (factor) => {
    const loadings = data.loadings[factor];
    const strongest = [...nodes].sort((a, b) => Math.abs(loadings[b.id]) - Math.abs(loadings[a.id]));
    const names = strongest
      .slice(0, factor === state.factor ? 12 : 3)
      .map((node) => `${node.text} (${fixed(loadings[node.id] / 100)})`);
    const title = element(factor === state.factor ? "b" : "span", {}, `Factor ${factor + 1}`);
    return button(() => change({ factor }), title, element("small", {}, names.join(", ")));
  };
  return {
    title: counted(data.loadings.length, "hidden factor"),
    note: "Unmeasured causes that move many variables at once. The edges are adjusted for them. Choose one to colour the variables by their correlation with it.",
    rows: [...data.loadings.keys()],
    columns: [
      { title: "Factor", cell },
      numbers(
        "Variance",
        (factor) => 100 * data.factorVariances[factor],
        (share) => `${fixed(share, 1)}%`,
      ),
    ],
  };
}

const unsettledPanel = () => ({
  title: `${counted(unsettled.length, "variable")} did not settle`,
  note: "Their edges' probabilities are imprecise. More iterations would help.",
  rows: [...unsettled].sort((a, b) => b.mc_error - a.mc_error),
  columns: [NAME, ...convergenceColumns()],
});

const TABS = {
  Modules: modulesPanel,
  Central: centralPanel,
  ...(data.loadings.length && { Factors: factorsPanel }),
  ...(unsettled.length && { Unsettled: unsettledPanel }),
};

function panelContents() {
  if (now.around.length === 1) return neighboursPanel(now.around[0]);
  if (now.around.length) return variablesPanel(counted(now.around.length, "variable"), "", now.around);
  const module = modules[state.module];
  if (module) {
    const held = module.byFactor ? ", most of which one hidden factor moves together" : "";
    return variablesPanel(module.title, `${counted(module.members.length, "variable")}${held}.`, module.members);
  }
  if (now.found)
    return variablesPanel(
      now.found.length ? `${counted(now.found.length, "variable")} found` : "No match",
      "",
      now.found,
    );
  return TABS[state.tab]();
}

function showTabs(container, titles, current, choose) {
  const tab = (title, place) =>
    Object.assign(
      button(() => choose(place), title),
      { ariaPressed: place === current },
    );
  refill(container, titles.map(tab));
}

function showPanel(most = SIDE_ROWS) {
  const { title, note, rows, columns } = panelContents();
  const [titles, shown, focused] = [Object.keys(TABS), columns.filter(Boolean), Boolean(now.focus || now.found)];
  showTabs(byId("tabs"), titles, focused ? -1 : titles.indexOf(state.tab), (place) => focusOn({ tab: titles[place] }));
  byId("side-title").textContent = title;
  byId("side-note").textContent = note;
  byId("close").hidden = !focused;
  const heading = ({ title, className = "" }) => element("th", { className }, title);
  byId("side").tHead.rows[0].replaceChildren(...(rows.length ? shown.map(heading) : []));
  fillRows(byId("side"), shown, rows.slice(0, most));
  const more = [
    `The first ${whole(most)} of ${whole(rows.length)}. `,
    button(() => showPanel(5 * most), element("u", {}, "Show more")),
  ];
  byId("side-more").replaceChildren(...(rows.length > most ? more : []));
}
