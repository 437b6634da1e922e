// Load over time: the band from the emptiest node to the fullest, its mean, and single nodes.

import { h, link, svg } from "./dom.js";
import { clockTime, duration, percent, resourceName } from "./format.js";
import { refreshLoad, update } from "./store.js";

const WIDTH = 1000, LONGEST_GAP = 660; // seconds; across a longer one nothing was seen, so nothing is drawn

/** The stretches without a gap, as lists of indices. */
function stretches(times, values) {
  const found = [];
  values.forEach((value, index) => {
    if (value === null) return;
    const isJoined = index && values[index - 1] !== null && times[index] - times[index - 1] <= LONGEST_GAP;
    if (isJoined) found.at(-1).push(index);
    else found.push([index]);
  });
  return found;
}

export function loadChart(load) {
  const title = h("h2", { tabindex: -1, "data-key": "load title" }, "Load over time");
  if (!load || load.times.length < 2) return [title, h("p.quiet", "The chart begins with the daemon's second poll.")];
  const { times, bands, nodes } = load, span = times.at(-1) - times[0];
  const highest = Math.max(1, ...bands.map((band) => band?.[2] ?? 0), ...nodes.map((node) => Math.max(...node.load)));
  const top = Math.ceil(highest / 20) * 20, time = (at) => clockTime(at, span < 600 ? "medium" : "short");
  const x = (index) => ((times[index] - times[0]) / span) * WIDTH, point = (index, value) => `${x(index)},${top - value}`;
  const line = (values, kind) => stretches(times, values).map((stretch) =>
    svg("polyline", { class: kind, points: stretch.map((index) => point(index, values[index])).join(" ") }));
  const band = stretches(times, bands).map((stretch) => svg("polygon", {
    class: "band",
    points: [...stretch.map((i) => point(i, bands[i][2])), ...stretch.reverse().map((i) => point(i, bands[i][0]))].join(" "),
  }));
  const legend = h("p.legend"), cursor = svg("line", { class: "cursor", y1: 0, y2: top });
  const read = (index) => {
    const [least, mean, most] = bands[index] ?? [];
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(index));
    legend.replaceChildren(h("strong", clockTime(times[index], "medium")),
      h("span", h("i.swatch.band"), `online nodes ${percent(least)} to ${percent(most)}`),
      h("span", h("i.swatch.mean"), `mean ${percent(mean)}`),
      ...nodes.map((node, n) => h("span", h(`i.swatch.series.s${n}`), `${node.name} ${node.load[index] === null ? "not known" : percent(node.load[index])}`)));
  };
  const follow = (event) => {
    const box = event.currentTarget.getBoundingClientRect(), at = ((event.clientX - box.left) / box.width) * WIDTH;
    read(times.reduce((best, _, index) => (Math.abs(x(index) - at) < Math.abs(x(best) - at) ? index : best), 0));
  };
  read(times.length - 1);
  return [
    h("div.row.head", title, h("span.quiet", `${resourceName(load.resource)} of the nodes, over the last ${duration(span)}`),
      load.node && link("Show all nodes", "all nodes", () => { update({ charted: null }); refreshLoad(); })),
    h("figure.chart", h("div.scale", [1, 0.5, 0].map((share) => h("span", percent(share * top)))),
      svg("svg", {
        viewBox: `0 0 ${WIDTH} ${top}`, preserveAspectRatio: "none", role: "img", "aria-label": `Load of ${load.resource} over time`,
        onpointermove: follow, onpointerleave: () => read(times.length - 1),
      },
      [0, top / 2, top].map((y) => svg("line", { class: "grid", x1: 0, x2: WIDTH, y1: y, y2: y })),
      band, nodes.map((node, n) => line(node.load, `series s${n}`)), line(bands.map((one) => one?.[1] ?? null), "mean"), cursor),
      h("figcaption.times", [0, 0.5, 1].map((share) => h("span", time(times[0] + share * span))))),
    legend,
  ];
}
