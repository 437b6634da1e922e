// What is wrong, worst first: each problem with its start, its cause and the next step.

import { showNode } from "./dialogs.js";
import { badge, focusKey, fold, foldedList, h, link, prose } from "./dom.js";
import { age, counted, dateTime } from "./format.js";
import { choose, clusterOf, layerOf, store } from "./store.js";

const FIRST_PROBLEMS = 5, MOST_LINKS = 4;
const TONES = { critical: "bad", warning: "warn", info: "quiet" };
const LAYER_NAMES = { inner: "Kubernetes", storage: "Storage", scaling: "Scaling" };

/** Scaling keeps its own. Under `policy-keeper` they are the status's too. */
export function openProblems({ status, scaling } = store) {
  const byKey = new Map([...status.problems, ...(scaling?.problems ?? [])].map((one) => [one.key, one]));
  const rank = (one) => Object.keys(TONES).indexOf(one.severity);
  const isMoot = (one) => one.kind === "approval" && status.role === "standby"; // the plan is withdrawn meanwhile
  return [...byKey.values()].filter((one) => !isMoot(one)).sort((a, b) => rank(a) - rank(b));
}

export const isTrouble = (problem) => problem.severity !== "info";

function links({ key, kind, layer, nodes }) {
  const known = new Set(clusterOf(layer)?.nodes.map((node) => node.name));
  const waiting = kind === "approval" && store.plans.find((one) => one.state === "waiting" && one.subject === layerOf(layer));
  return [
    waiting && link("Review the plan", `${key} plan`, () => { choose(waiting.subject); focusKey("plan title"); }),
    !waiting && nodes.filter((name) => known.has(name)).slice(0, MOST_LINKS).map((name) => link(`Show ${name}`, `${key} ${name}`, () => showNode(name, layer))),
  ];
}

const item = (one) => h(`li.problem.${one.severity}`,
  h("p.what", badge(one.severity, TONES[one.severity]), one.layer in LAYER_NAMES && badge(LAYER_NAMES[one.layer]), " ", prose(one.reason)),
  one.next_step && one.kind !== "approval" && h("p", h("strong", "Next: "), prose(one.next_step)),
  h("p.row.small", h("span.quiet", one.since ? [`Since ${dateTime(one.since)}, for `, age(one.since)] : "Its start is not known"),
    links(one)));

/** Only a daemon that sees the cluster can say that all is well. */
export function problemsPanel(problems, { role, looked_at: seen, balancing, health }) {
  const troubles = problems.filter(isTrouble), notes = problems.filter((one) => !isTrouble(one));
  const count = troubles.length, isBlind = (balancing && !seen) || health !== "ok";
  const blind = role === "standby" ? "This daemon stands by, and may not see every problem" : "The cluster's state is not known";
  return h("section.card", { "aria-label": "Problems" },
    count ? h("h2", counted(count, "problem")) : isBlind ? h("h2.quiet", blind) : h("h2.good", "No open problem"),
    count > 0 && foldedList("problems", troubles, FIRST_PROBLEMS, item),
    notes.length > 0 && fold("notes", counted(notes.length, "note"), h("ul.plain", notes.map(item))));
}
