// The moves in flight, each against its estimate.

import { badge, h } from "./dom.js";
import { age, duration, label, now, number, route } from "./format.js";

/** The seconds of grace keep a move of a few seconds from passing for a late one. */
export function lateness({ move, since }) {
  const taken = now() - since;
  if (taken > 3 * move.cost + 60) return { tone: "bad", text: `${number(taken / Math.max(move.cost, 1), 0)} times its estimate` };
  return taken > 1.25 * move.cost + 15 ? { tone: "warn", text: "slower than estimated" } : null;
}

function flight(one) {
  const { move, since, stage } = one, late = lateness(one), max = move.cost || 1;
  const filling = late ? { value: max } : { value: Math.min(now() - since, max * 0.95), "data-since": since };
  return h("li",
    h("div.row", h("strong", label(move.workload, move.name)), h("span", route(move)), late && badge(late.text, late.tone)),
    h(`progress.${late?.tone ?? ""}`, { max, ...filling, "aria-label": "Time taken, against the estimate" }),
    h("div.quiet", age(since), ` of an estimated ${duration(move.cost)}`, stage && ` · ${stage}`));
}

export const movingCard = (moving) => moving.length > 0 &&
  h("section.card", { "aria-label": "Moves in flight" }, h("h2", "In flight"), h("ul.moves", moving.map(flight)));
