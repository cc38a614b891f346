// The tables of edges and of variables, which follow the cut.

const PAGE_ROWS = 12;
const probability = (value) => fixed(value, 3);

function certaintyColumns() {
  if (!data.hasProbabilities) return [];
  const own = numbers(data.posterior ? "Probability" : "Bootstrap share", (edge) => edge.probability, probability);
  if (!("direction" in now.view.edges)) return [own];
  const direction = numbers("Direction", (edge) => (edge.directed ? edge.direction : null));
  return data.posterior ? [own, numbers("Link", (edge) => edge.link), direction] : [own, direction];
}

function weightColumns() {
  if (now.view.groups)
    return now.view.groups.map((group) => numbers(group, (edge) => edge[style.WEIGHT_IN + group], figure));
  return "weight" in now.view.edges ? [numbers("Weight", (edge) => edge.weight, figure)] : [];
}

const convergenceColumns = () => [
  "rhat" in data.nodes && numbers("R-hat", (node) => node.rhat),
  "mc_error" in data.nodes && numbers("Monte Carlo error", (node) => node.mc_error, probability),
];

const span = (low, high, format) => (low == null ? "" : `${format(low)} to ${format(high)}`);

function edgeTable() {
  const has = (name) => name in now.view.edges;
  const end = (title, side) => ({ title, cell: (edge) => nameOf(edge[side]), value: (edge) => edge[side].name });
  const inUnits = (edge, value) => (value == null || !edge.weight ? null : (value * edge.size) / edge.weight);
  const reach = largest(
    now.listed.map((edge) => Math.max(...["lower", "weight", "upper"].map((at) => Math.abs(inUnits(edge, edge[at]))))),
  );
  const size = (edge) =>
    axis(edge.size, inUnits(edge, edge.lower), inUnits(edge, edge.upper), [-reach, reach], edge.colour);
  const notes = [
    now.around.length && `Only those of ${now.around.map((node) => node.name).join(", ")}.`,
    now.view.groups &&
      "The probability is that the pair's edge differs between the groups. Each group's column is its weight.",
    (has("weight") || now.view.groups) && data.weightMeaning,
    has("direction") && data.posterior && "Probability is for this arc. Link is for an arc either way.",
    has("direction") && "Direction is how sure it is that a link points this way.",
  ];
  const columns = [
    end("Source", "source"),
    now.listed.some((edge) => edge.directed) && {
      title: "Arrow",
      cell: (edge) => (edge.directed ? "→" : "open"),
      value: (edge) => edge.directed,
    },
    end("Target", "target"),
    ...certaintyColumns(),
    ...weightColumns(),
    has("lower") && {
      ...numbers("95% interval", (edge) => edge.lower),
      cell: (edge) => span(edge.lower, edge.upper, figure),
    },
    has("weight") && { title: "Size and sign", className: "span", cell: size, value: (edge) => Math.abs(edge.size) },
  ];
  return {
    title: now.view.groups ? "Differences" : "Edges",
    note: notes.filter(Boolean).join(" "),
    columns,
    rows: now.listed,
  };
}

function variableTable() {
  const has = (name) => name in now.view.central;
  const sums = weighted() && !now.view.groups;
  const interval = (node) => span(node.strength_lower, node.strength_upper, fixed);
  const columns = [
    NAME,
    {
      title: "Module",
      cell: (node) => modules[node.module]?.title ?? "",
      value: (node) => (node.module < 0 ? null : node.module),
    },
    degreeColumn(),
    sums && numbers("Strength", (node) => node.strength),
    has("strength_lower") && { ...numbers("95% interval", (node) => node.strength_lower), cell: interval },
    sums && numbers("Expected influence", (node) => node.influence),
    sums && numbers("Bridge strength", (node) => node.bridge),
    has("predictability") && numbers("Predictability", (node) => node.predictability),
    has("hub_probability") && numbers("Hub", (node) => node.hub_probability),
    ...convergenceColumns(),
  ];
  const note = sums
    ? "In this selection, strength sums a variable's absolute weights, expected influence their signed values, and bridge " +
      "strength those to other modules. Predictability is the share of its variance that the others explain."
    : "";
  return { title: "Variables", note, columns, rows: byStrength(nodes) };
}

// A table that sorts by any heading, a page at a time. Returns the function that brings it up to date.
function pagedTable(section, contents) {
  const find = (selector) => section.querySelector(selector);
  let [sorted, direction, page] = [null, 1, 0];

  function show(toPage = 0) {
    const { title, note, columns: all, rows: unsorted } = contents();
    const [columns, rows] = [all.filter(Boolean), [...unsorted]];
    const value = columns.find((column) => column.title === sorted)?.value;
    const compare = (a, b) =>
      (a == null) - (b == null) || direction * (typeof a === "string" ? alphabet.compare(a, b) : a - b);
    if (value) rows.sort((a, b) => compare(value(a), value(b)));
    const heading = ({ title, className = "" }) => {
      const sort = () => {
        [sorted, direction] = [title, title === sorted ? -direction : className ? -1 : 1];
        show();
      };
      const ariaSort = title !== sorted ? null : direction > 0 ? "ascending" : "descending";
      return element("th", { className, ariaSort }, button(sort, title));
    };
    page = toPage;
    const [start, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, rows.length)];
    refill(find("thead tr"), columns.map(heading));
    fillRows(find("table"), columns, rows.slice(start, end));
    find("h2").textContent = title;
    find(".note").textContent = note;
    find(".pages").textContent = rows.length ? `${whole(start + 1)}–${whole(end)} of ${whole(rows.length)}` : "None";
    find(".previous").disabled = start === 0;
    find(".next").disabled = end === rows.length;
  }

  find(".previous").onclick = () => show(page - 1);
  find(".next").onclick = () => show(page + 1);
  return show;
}

const showEdges = pagedTable(byId("edges"), edgeTable);
const showVariables = pagedTable(byId("variables"), variableTable);
