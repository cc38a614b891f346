// The mouse, touch and the keyboard on the picture.

function nodeAt(left, top) {
  const distance = ({ mark }) =>
    Math.hypot(Math.max(Math.abs(mark.left - left) - mark.straight, 0), mark.top - top) - mark.radius;
  const nearest = nodes.reduce((best, node) => (distance(node) < distance(best) ? node : best));
  return distance(nearest) <= Math.min(lens().scale / 10, 4) && lens().scale >= 2.2 ? nearest : null;
}

function moduleAt(left, top) {
  const { x, y } = toLayout(left, top);
  return modules[discsOf(arrangement()).find((disc) => Math.hypot(disc.x - x, disc.y - y) < disc.radius)?.module];
}

function pointer({ clientX, clientY }) {
  const { left, top } = picture.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function showTip(left, top) {
  const [node, module, tip] = [nodeAt(left, top), moduleAt(left, top), byId("tip")];
  const lines = node
    ? [node.name, node.label, counted(node.degree, "neighbour")]
    : [module?.title, module && counted(module.members.length, "variable")];
  tip.textContent = lines.filter(Boolean).join("\n");
  tip.hidden = !tip.textContent;
  tip.style = `top: ${top + 16}px; ${left < screen.width / 2 ? `left: ${left + 12}` : `right: ${screen.width - left + 12}`}px`;
  picture.classList.toggle("over", !tip.hidden);
}

let drag = null;
picture.onpointerdown = (event) => {
  if (event.button) return;
  drag = { at: pointer(event), moved: false };
  picture.setPointerCapture(event.pointerId);
};
picture.onpointermove = (event) => {
  const [left, top] = pointer(event);
  if (!drag) return showTip(left, top);
  drag.moved ||= Math.hypot(left - drag.at[0], top - drag.at[1]) > 4;
  if (!drag.moved) return;
  pan(left - drag.at[0], top - drag.at[1]);
  drag.at = [left, top];
};
picture.onpointerup = (event) => {
  const clicked = drag && !drag.moved;
  drag = null;
  if (!clicked) return;
  const [node, module] = [nodeAt(...pointer(event)), moduleAt(...pointer(event))];
  if (node) step(() => change({ ...UNFOCUSED, around: [node.id] }));
  else if (module && module.id !== state.module) focusOn({ module: module.id });
  else if (now.focus) step(() => change(UNFOCUSED));
};
picture.onpointercancel = () => (drag = null);
picture.onpointerleave = () => (byId("tip").hidden = true);
picture.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // the wheel alone still scrolls the page
  event.preventDefault();
  zoomBy(Math.exp(clamp(-event.deltaY / 100, -0.3, 0.3)), toLayout(...pointer(event)));
};
picture.onkeydown = (event) => {
  const way = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
  const factor = { "+": 1.6, "=": 1.6, "-": 1 / 1.6 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey || !(way || factor)) return;
  event.preventDefault();
  if (way) pan(...way);
  else zoomBy(factor);
};
