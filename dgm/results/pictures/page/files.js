// What the reader can take away: the edges, the picture and the command.

function download(name, type, contents) {
  const href = URL.createObjectURL(new Blob([contents], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// As in `dgm export`, an apostrophe keeps a spreadsheet from running a name as a formula.
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  const guarded = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return /[",\r\n]|^\s|\s$/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

function saveEdges() {
  const weights = now.view.groups?.map((group) => style.WEIGHT_IN + group) ?? ["weight", "lower", "upper", "directed"];
  const headings = ["source", "target", "probability", ...weights];
  const cell = (edge, name) => (name === "directed" ? Boolean(edge.directed) : (edge[name]?.name ?? edge[name]));
  const rows = [headings, ...now.listed.map((edge) => headings.map((name) => cell(edge, name)))];
  download(`${now.noun}s.csv`, "text/csv", rows.map((row) => `${row.map(csvField).join(",")}\n`).join(""));
}

// The picture as it is in view, with its legend set in lines below it.
function savePicture() {
  draw();
  const coloured = state.tab === "Factors" ? [] : modules.slice(0, style.MODULE_COLOURS.length);
  let [left, top] = [12, screen.height + 6];
  const keys = [...coloured.map((module) => [dotKey(module.colour), module.title]), ...legendKeys].map(
    ([icon, words]) => {
      const width = (icon ? 24 : 0) + 6.4 * words.length + 14;
      if (left > 12 && left + width > screen.width) [left, top] = [12, top + 18];
      const parts = [icon?.cloneNode() ?? "", text(icon ? 24 : 0, 6, words)];
      left += width;
      return shape("g", { transform: `translate(${left - width} ${top})` }, parts);
    },
  );
  const [width, height] = [screen.width, top + 24];
  const graph = shape("svg", screen, [...picture.cloneNode(true).childNodes]);
  const sheet = {
    width,
    height,
    viewBox: `0 0 ${width} ${height}`,
    "font-family": picture.getAttribute("font-family"),
  };
  const parts = [
    shape("rect", { width, height, fill: "white" }),
    graph,
    shape("g", { "font-size": TYPE, fill: style.INK }, keys),
  ];
  download("graph.svg", "image/svg+xml", new XMLSerializer().serializeToString(shape("svg", sheet, parts)));
}

// The Clipboard API is missing from pages served over plain HTTP; copying a selection works anywhere.
function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl + C";
}
