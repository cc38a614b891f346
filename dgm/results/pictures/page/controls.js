// The slider, the search box, the side panel and the table. Names enter the page only as text nodes.

const PAGE_ROWS = 15;
const SIDE_ROWS = 100;
const byId = (id) => document.getElementById(id);
const [slider, search] = [byId("slider"), byId("search")];
const headings = [...document.querySelectorAll("#edges th")];
const table = { key: null, direction: 1, page: 0 };
const selection = edges.filter((edge) => edge.selected);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const figure = (value) => (value === null ? "" : value.toPrecision(3).replace(/^-/, "−"));
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0) || 1;
const link = (node, ...parts) => element("button", { type: "button", title: node.name, onclick: () => find(node.name) }, ...parts);

function showSide() {
  const [title, note, rows] = sideContents();
  const longest = largest(rows.map((row) => row.length));
  byId("side-title").textContent = title;
  byId("side-note").textContent = note;
  byId("side").replaceChildren(
    ...rows.slice(0, SIDE_ROWS).map(({ node, prefix = "", length, text, colour }) => {
      const bar = element("i", { style: `width: ${(100 * length) / longest}%; background: ${colour}` });
      const parts = [element("span", {}, prefix + node.name), bar, element("span", {}, text)];
      return element("li", {}, link(node, ...parts));
    }),
  );
}

function sideContents() {
  const byLinks = (some) =>
    some
      .sort((a, b) => b.links - a.links)
      .map((node) => ({ node, length: node.links, text: node.links, colour: "#8d9bab" }));
  if (!state.found) {
    const hubs = byLinks(nodes.filter((node) => node.links)).slice(0, 20);
    return ["Hubs", hubs.length ? "Variables with the most edges shown" : "No variable has an edge", hubs];
  }
  if (!state.found.size) return ["No match", data.partial ? "Only the strongest part is searched" : "", []];
  if (state.found.size > 1) return [counted(state.found.size, "variable"), "And their edges", byLinks([...state.found])];
  const [centre] = state.found;
  const rows = state.shown.filter(touched).map((edge) => ({
    node: edge.source === centre ? edge.target : edge.source,
    prefix: !edge.directed ? "" : edge.source === centre ? "→ " : "← ",
    length: Math.abs(edge.weight),
    text: edge.weight === null ? "" : edge.weight.toPrecision(2).replace(/^-/, "−"),
    colour: edge.colour,
  }));
  return [centre.name, counted(rows.length, "edge"), rows.sort((a, b) => b.length - a.length)];
}

// The weight as a dot, and its interval as a line, on an axis with zero in the middle.
function interval(edge, reach) {
  if (edge.weight === null) return "";
  const place = (value) => 50 + (48 * value) / reach;
  const [low, high] = edge.lower === null ? [Math.min(edge.weight, 0), Math.max(edge.weight, 0)] : [edge.lower, edge.upper];
  const line = element("i", { style: `left: ${place(low)}%; right: ${100 - place(high)}%` });
  const dot = element("b", { style: `left: ${place(edge.weight)}%` });
  return element("div", { className: "axis", style: `color: ${edge.colour}` }, line, dot);
}

const CELLS = {
  source: (edge) => link(edge.source, edge.source.name),
  target: (edge) => link(edge.target, edge.target.name),
  directed: (edge) => (edge.directed ? "→" : "open"),
  probability: (edge) => edge.probability?.toFixed(3) ?? "",
  weight: (edge) => figure(edge.weight),
  lower: (edge) => (edge.lower === null ? "" : `${figure(edge.lower)} to ${figure(edge.upper)}`),
  size: interval,
};
const alphabet = new Intl.Collator("en", { numeric: true });

function compare(a, b, key) {
  if (key === "source" || key === "target") return alphabet.compare(a[key].name, b[key].name);
  return key === "size" ? Math.abs(a.weight) - Math.abs(b.weight) : a[key] - b[key];
}

function showTable() {
  const rows = state.shown.filter(touched);
  if (table.key) rows.sort((a, b) => table.direction * compare(a, b, table.key));
  const reach = largest(rows.flatMap((edge) => [edge.weight, edge.lower, edge.upper].map(Math.abs)));
  const start = table.page * PAGE_ROWS;
  const page = rows.slice(start, start + PAGE_ROWS);
  const cells = (edge) =>
    headings.map(({ className, dataset }) => element("td", { className }, CELLS[dataset.key](edge, reach)));
  document.querySelector("#edges tbody").replaceChildren(...page.map((edge) => element("tr", {}, ...cells(edge))));
  byId("pages").textContent = rows.length ? `${start + 1}–${start + page.length} of ${rows.length}` : "None";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE_ROWS >= rows.length;
}

function matches(query) {
  const exact = nodes.filter((node) => node.name === query);
  const folded = query.trim().toLowerCase();
  if (exact.length || !folded) return exact.length ? new Set(exact) : null;
  const whole = nodes.filter((node) => node.name.toLowerCase() === folded);
  return new Set(whole.length ? whole : nodes.filter((node) => node.name.toLowerCase().includes(folded)));
}

function update() {
  state.found = matches(search.value);
  const ends = state.shown.filter(touched).flatMap((edge) => [edge.source, edge.target]);
  state.near = state.found && new Set([...state.found, ...ends]);
  for (const node of nodes) node.links = 0;
  for (const edge of state.shown) for (const end of [edge.source, edge.target]) end.links++;
  const wrong = state.shown.reduce((sum, edge) => sum + 1 - edge.probability, 0);
  const share = data.calibrated && state.shown.length ? (100 * wrong) / state.shown.length : null;
  byId("count").textContent =
    `${counted(state.shown.length, "edge")} shown` + (share === null ? "" : `, ${share.toFixed(1)}% expected to be false`);
  byId("limit").value = data.hasProbabilities ? slider.valueAsNumber.toFixed(2) : slider.value;
  byId("restore").disabled = state.shown === selection;
  table.page = 0;
  showSide();
  showTable();
  draw();
}

// A method's own cut need not be a threshold: then the slider rests just below its least probable edge.
function restore() {
  const least = Math.min(1, ...selection.map((edge) => edge.probability));
  const atHalf = edges.every((edge) => edge.selected === edge.probability > 0.5);
  slider.value = !data.hasProbabilities ? selection.length : atHalf ? 0.5 : Math.ceil(100 * least - 1) / 100;
  state.shown = selection;
  update();
}

const reframe = () => frame(state.near?.size ? [...state.near] : nodes);

function find(query) {
  search.value = query;
  update();
  reframe();
}

Object.assign(slider, data.hasProbabilities ? { min: 0, max: 1, step: 0.01 } : { min: 0, max: edges.length });
slider.oninput = () => {
  const limit = slider.valueAsNumber;
  state.shown = data.hasProbabilities ? edges.filter((edge) => edge.probability > limit) : edges.slice(0, limit);
  update();
};
search.oninput = () => find(search.value);
byId("restore").onclick = restore;
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).onclick = () => {
    table.page += step;
    showTable();
  };
}
for (const heading of headings) {
  heading.onclick = () => {
    const { key } = heading.dataset;
    const first = key === "source" || key === "target" ? 1 : -1;
    Object.assign(table, { direction: key === table.key ? -table.direction : first, key, page: 0 });
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = table.direction > 0 ? "ascending" : "descending";
    showTable();
  };
}

view.model.on_event("tap", ({ x, y }) => {
  const node = nodeAt(x, y);
  if (node || search.value) find(node?.name ?? "");
});
for (const range of [xRange, yRange]) range.change.connect(drawSoon);
for (const side of ["inner_width", "inner_height"]) view.model.properties[side].change.connect(reframe);

restore();
reframe();
draw();
await Promise.all(data.charts.map((chart, index) => Bokeh.embed.embed_item(chart, `chart-${index}`)));
document.body.dataset.ready = "true";
