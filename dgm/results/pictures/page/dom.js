// Elements, numbers and tables. Names enter the page only as text nodes and attributes.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const extent = (values) => [-largest(values.map((value) => -value)), largest(values)];
const sum = (values) => values.reduce((a, b) => a + b, 0);
const alphabet = new Intl.Collator("en", { numeric: true });

const whole = (count) => count.toLocaleString("en");
const plural = (count, noun) => (count === 1 ? noun : `${noun}s`);
const counted = (count, noun) => `${whole(count)} ${plural(count, noun)}`;
const fixed = (value, digits = 2) => value?.toFixed(digits).replace("-", "−") ?? "";
const figure = (value) => (value && Math.abs(value) < 0.01 ? value.toPrecision(2).replace("-", "−") : fixed(value, 3));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, children = []) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children) made.append(child);
  return made;
}

const button = (onclick, ...children) => element("button", { type: "button", onclick }, ...children);
const swatch = (colour) => element("span", { className: "swatch", style: `background: ${colour}` });

// Columns become one object for each row, with its number as `id`.
function records(columns) {
  const entries = Object.entries(columns);
  return entries[0][1].map((_, id) => {
    const record = { id };
    for (const [name, cells] of entries) record[name] = cells[id];
    return record;
  });
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

// A value as a dot, and its interval as a line, on an axis from `start` to `end`.
function axis(value, low, high, [start, end], colour) {
  if (value == null) return "";
  const place = (at) => 5 + (90 * (at - start)) / (end - start || 1);
  const [left, right] = [low ?? Math.min(value, 0), high ?? Math.max(value, 0)].map(place);
  const line = element("i", { style: `left: ${left}%; right: ${100 - right}%` });
  const dot = element("b", { style: `left: ${place(value)}%` });
  return element("div", { className: start < 0 ? "axis signed" : "axis", style: `color: ${colour}` }, line, dot);
}

// Replace a container's contents. Its buttons are one stop for Tab, and the keyboard keeps its place among them.
function refill(container, children) {
  const place = [...container.querySelectorAll("button")].indexOf(document.activeElement);
  container.replaceChildren(...children);
  const buttons = [...container.querySelectorAll("button")];
  for (const [index, each] of buttons.entries()) each.tabIndex = index ? -1 : 0;
  if (place >= 0) (buttons[place] ?? buttons[0])?.focus({ preventScroll: true });
  container.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    buttons[buttons.indexOf(document.activeElement) + step]?.focus();
  };
}

// A column has a `title`, a `cell` for each row, and perhaps a `className`.
function fillRows(table, columns, rows) {
  const cell = ({ title, cell, className = "" }, row) => {
    const made = element("td", { className }, cell(row));
    made.dataset.title = title;
    return made;
  };
  refill(
    table.tBodies[0],
    rows.map((row) => element("tr", {}, ...columns.map((column) => cell(column, row)))),
  );
}

const numbers = (title, value, format = fixed) => ({
  title,
  value,
  cell: (row) => format(value(row)),
  className: "number",
});
