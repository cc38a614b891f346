// The legend below the picture.

const lineKey = (stroke, look) => shape("path", { d: "M0 6H20", stroke, "stroke-width": 2.5, ...look });
const dotKey = (fill, look) =>
  shape("circle", { cx: 13, cy: 6, r: 5, fill, stroke: style.INK, "stroke-width": 0.6, ...look });
const headKey = (fill) => shape("path", { d: "M7 2L18 6L7 10Z", fill, stroke: style.INK });

// [icon, words] for all that the picture uses, and for all that it leaves out.
function legend(banded, undrawn, far) {
  const used = (test) => now.edges.some(test);
  const unsure = used((edge) => edge.directed && (edge.direction ?? 1) < style.SURE_DIRECTION);
  const paler = data.directed ? "paler: less sure of the link" : "paler: weaker or less sure";
  const byFactor = state.tab === "Factors";
  const meanings = now.view.meanings.filter(([colour]) => weighted() && used((edge) => edge.colour === colour));
  return [
    ...meanings.map(([colour, words]) => [lineKey(colour), words]),
    weighted() && [lineKey(style.UNSIGNED, { "stroke-width": lineWidth() * style.WIDEST }), now.view.widest],
    data.hasProbabilities && [null, paler],
    data.directed &&
      used((edge) => !edge.directed) && [lineKey(style.UNSIGNED, { "stroke-dasharray": "5 3" }), "direction open"],
    unsure && [headKey(style.INK), `direction ${100 * style.SURE_DIRECTION}% sure or more`],
    unsure && [headKey("white"), "less sure"],
    byFactor && [dotKey(tint(style.POSITIVE, 0.7)), `rises with factor ${state.factor + 1}`],
    byFactor && [dotKey(tint(style.NEGATIVE, 0.7)), "falls with it"],
    arrangement().discs &&
      modules.some((module) => module.byFactor) && [
        dotKey("none", { "stroke-dasharray": "3 2" }),
        "module of a hidden factor",
      ],
    unsettled.length && [dotKey("white", { stroke: style.NEGATIVE, "stroke-width": 2 }), "did not settle"],
    banded && [
      lineKey(style.BAND, { "stroke-width": 7, opacity: 0.4 }),
      `${counted(banded, now.noun)} between modules, as bands: click a variable for its own`,
    ],
    undrawn && [null, `${counted(undrawn, `weaker ${now.noun}`)} not drawn, but counted and listed`],
    far && [null, "Zoom in, or click a module, to see its variables"],
  ].filter(Boolean);
}
