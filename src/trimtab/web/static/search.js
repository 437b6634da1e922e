// The list of matches under the search field. The focus stays in the field, and the arrow keys choose.

import { showNode, showWhy } from "./dialogs.js";
import { badge, byId, h, paint } from "./dom.js";
import { amount, condition, label, number } from "./format.js";
import { LAYERS, clusterOf, resource, store, update } from "./store.js";

const MOST_RESULTS = 50;
const STEPS = { ArrowDown: 1, ArrowUp: -1 };
const byName = new Intl.Collator("en", { numeric: true }).compare;
const field = byId("search");
let results = [], active = null, isOpen = false;

/** 0 for the very name, 1 for its beginning, 2 for a part, and 3 for no match. */
const distance = (...names) => Math.min(...names.map((name) => name.toLowerCase()).map((name) =>
  (name === store.search ? 0 : name.startsWith(store.search) ? 1 : name.includes(store.search) ? 2 : 3)));

export const isFound = (...names) => distance(...names) < 3;

function matches(layer) {
  const cluster = clusterOf(layer);
  if (!cluster) return [];
  const { nodes, workloads, words } = cluster, name = resource(cluster);
  return [
    ...nodes.filter((node) => isFound(node.name)).map((node) => ({
      key: `${layer} node ${node.name}`, text: node.name, distance: distance(node.name), open: () => showNode(node.name, layer),
      notes: () => [layer === "inner" ? "Kubernetes node " : `${words.node} `, node.condition !== "online" && condition(node)],
    })),
    ...workloads.filter((one) => isFound(one.id, one.name)).map((one) => ({
      key: `${layer} workload ${one.id}`, text: label(one.id, one.name), distance: distance(one.id, one.name),
      open: () => showWhy(one.id, one.name, layer),
      notes: () => [`${words.workload} on ${one.node}`, one.running ? name && `, ${amount(name, one.amounts[name])}` : [" ", badge("stopped")]],
    })),
  ];
}

function list() {
  const all = LAYERS.flatMap(matches).sort((a, b) => a.distance - b.distance || byName(a.text, b.text));
  results = all.slice(0, MOST_RESULTS);
  const count = all.length > results.length ? `The first ${results.length} of ${number(all.length)} matches`
    : all.length === 1 ? "1 match" : `${all.length || "No"} matches`;
  return [
    h("ul", { id: "results", role: "listbox", "aria-label": "Matches", tabindex: -1, "data-key": "results" },
      results.map((one, index) => h("li", { id: `result-${index}`, role: "option", onclick: () => open(one) },
        h("strong", one.text), h("span.quiet", one.notes())))),
    h("p.quiet.small", { role: "status" }, count),
  ];
}

const activeIndex = () => Math.max(results.findIndex((one) => one.key === active), 0);

export function drawResults() {
  const isShown = isOpen && Boolean(store.search);
  byId("found").hidden = !isShown;
  field.setAttribute("aria-expanded", isShown);
  field.removeAttribute("aria-activedescendant");
  if (!isShown) return;
  paint(byId("found"), [store.search, store.cluster, store.resource], list);
  for (const [index, option] of [...byId("results").children].entries()) option.ariaSelected = index === activeIndex();
  if (results.length) field.setAttribute("aria-activedescendant", `result-${activeIndex()}`);
}

function show(shown) {
  isOpen = shown;
  drawResults();
}

function open(result) {
  show(false);
  result.open();
}

field.addEventListener("input", () => {
  [active, isOpen] = [null, true];
  update({ search: field.value.trim().toLowerCase(), page: 0 });
  byId("results")?.scrollTo(0, 0);
});
field.addEventListener("keydown", (event) => {
  const step = STEPS[event.key], wasOpen = isOpen;
  if (!store.search || !(step || event.key === "Enter" || (event.key === "Escape" && isOpen))) return;
  event.preventDefault();
  show(event.key !== "Escape");
  if (!isOpen || !results.length) return;
  if (!step) return open(results[activeIndex()]);
  active = results.at((activeIndex() + (wasOpen ? step : 0)) % results.length).key;
  drawResults();
  byId(`result-${activeIndex()}`).scrollIntoView({ block: "nearest" });
});
field.addEventListener("click", () => show(true));
field.addEventListener("blur", () => show(false));
byId("found").addEventListener("mousedown", (event) => event.preventDefault()); // or the field would lose the focus
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  field.focus();
  field.select();
});
