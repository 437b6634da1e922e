// A workload's "why", a node's details, and the last question before moves.

import { get } from "./api.js";
import { badge, focusKey, h, link, once, table } from "./dom.js";
import { amount, capital, condition, counted, dateTime, duration, label, number, percent, resourceName, route } from "./format.js";
import { action, order } from "./orders.js";
import { clusterOf, layerOf, refreshLoad, resource, selectedPlan, shownLayer, store, update } from "./store.js";

const MOST_ROWS = 12;
const DOUBLE_TAP = 500; // milliseconds; unlike a mouse, a finger's second tap may count as a first
const TONES = { chosen: "good", allowed: "", barred: "bad" };
const dialog = document.querySelector("dialog");
let opener = null, openedAt = 0;

// What had the focus may have been redrawn meanwhile.
dialog.addEventListener("close", () => document.activeElement.dataset.key || focusKey(opener));
dialog.addEventListener("click", once((event) =>
  event.target === dialog && event.timeStamp - openedAt > DOUBLE_TAP && dialog.close()));

export function open(title, ...content) {
  const body = h("div", content), close = h("button", { onclick: once(() => dialog.close()) }, "Close");
  if (!dialog.open) opener = document.activeElement.dataset.key;
  openedAt = performance.now();
  dialog.replaceChildren(h("div.inside", h("div.row.head", h("h2", { id: "dialog-title" }, title), close), body));
  if (!dialog.open) dialog.showModal();
  close.focus();
  return body;
}

const closing = (act) => () => { dialog.close(); act(); };

export function confirm(title, content, verb, act) {
  const button = h("button.primary", { "aria-disabled": "true", onclick: once(() => button.ariaDisabled || closing(act)()) }, verb);
  setTimeout(() => button.removeAttribute("aria-disabled"), DOUBLE_TAP);
  open(title, content, h("p.row", button));
}

/** A table that begins short. */
function longTable(titles, items, row) {
  const holder = h("div", table(titles, items.slice(0, MOST_ROWS).map(row)));
  const showAll = () => {
    holder.replaceChildren(table(titles, items.map(row), { key: "long" }));
    focusKey(`long row ${MOST_ROWS}`);
  };
  if (items.length > MOST_ROWS) holder.append(link(`Show all ${number(items.length)}`, null, showAll));
  return holder;
}

export const workloadLink = (id, name, key, layer) => link(label(id, name), `${key} ${id}`, once(() => showWhy(id, name, layer)));

export async function showWhy(id, name, layer = shownLayer()) {
  const body = open(label(id, name), h("p.quiet", "Working it out…")), offer = selectedPlan();
  const plan = offer && layerOf(offer.subject) === layer ? offer.id : null;
  const [why, past] = await Promise.allSettled([
    get("why", { workload: id, plan, layer }), get("history", { workload: id, limit: 5 }),
  ]);
  const moves = past.value?.moves ?? [], cluster = clusterOf(layer);
  const inside = cluster?.inner?.nodes.find((node) => node.guest === id);
  body.replaceChildren(h("div",
    inside && h("p", "It is the Kubernetes node ", link(inside.name, null, () => showNode(inside.name, "inner")), "."),
    why.value && cluster ? account(why.value, cluster) : h("p.bad", why.reason?.message),
    moves.length > 0 && [h("h3", "Its last moves"), table(["When", "Move", "Result", "Why"], moves.map((one) =>
      [dateTime(one.requested_at), route(one.move), one.state, one.detail || one.move.reason]))]));
}

function account(why, { workloads, words, evicts }) {
  const known = new Map(workloads.map((one) => [one.id, one])), one = known.get(why.workload);
  const spreads = Object.keys(why.nodes.find((option) => option.spread)?.spread ?? {});
  const way = evicts ? `Is evicted from ${why.node}, and replaced on ${why.target}` : `Moves from ${why.node} to ${why.target}`;
  const fate = why.target ? way : `${why.outlook ? "Leaves" : "Stays on"} ${why.node}`;
  return [
    h("p.lead", h("strong", fate), `. ${why.reason}`),
    h("p.quiet", one?.running === false && badge("stopped"),
      Object.entries(one?.amounts ?? {}).map(([name, size]) => `${resourceName(name)} ${amount(name, size)}`).join(" · ")),
    why.group.length > 0 &&
      h("p", `It goes only together with ${why.group.map((id) => label(id, known.get(id)?.name)).join(", ")}.`),
    h("h3", `If it ended on each ${words.node}, with the rest as planned`),
    longTable([capital(words.node), "Verdict", ...spreads.map((name) => `Spread of ${resourceName(name)}`), "Plan cost", "Why not"],
      why.nodes, (option) => [
        option.node === why.node ? `${option.node} (now)` : option.node,
        badge(option.verdict, TONES[option.verdict]),
        ...spreads.map((name) => option.spread && number(option.spread[name])),
        option.spread && duration(option.cost),
        option.reasons.join(" "),
      ]),
  ];
}

export const previewReturn = (name) => order(`Return to ${name}`, "nodes", name, "preview-return");

function nodeActions(node, residents, { evicts, words }) {
  const { name, state } = node, isLeading = store.status.role === "leading";
  const afterwards = evicts ? "Pods can be scheduled on it again. Those that were evicted stay where they are, unless balancing needs to evict them again."
    : `The node takes ${words.workload}s again. If any that left can return, you are offered a plan for that.`;
  const undrain = () => confirm(`End the maintenance of ${name}?`, h("p", afterwards),
    "End maintenance", () => order(`Undrain ${name}`, "nodes", name, "undrain"));
  const chart = () => { update({ charted: name }); refreshLoad(); focusKey("load title"); };
  return h("p.row",
    node.drainable && (state !== "maintenance" || residents.length > 0) &&
      action("Preview a drain", null, closing(() => order("Preview", "nodes", name, "preview-drain"))),
    node.condition === "maintenance" && isLeading && action("Undrain", null, undrain),
    state === "online" && isLeading && !evicts && action("Preview a return", null, closing(() => previewReturn(name)),
      { hint: `Brings back the ${words.workload}s that its last drain took off` }),
    h("button", { onclick: once(closing(chart)) }, "Chart its load"));
}

export function showNode(name, layer = shownLayer()) {
  const cluster = clusterOf(layer), node = cluster?.nodes.find((one) => one.name === name);
  if (!node) return;
  const { workloads, resources, words } = cluster, by = resource(cluster), isOff = ["down", "sleeping"].includes(node.condition);
  const residents = workloads.filter((one) => one.node === name).sort((a, b) => b.amounts[by] - a.amounts[by]);
  const lack = layer === "workloads" && !isOff && store.failover?.reasons.find((one) => one.nodes.length === 1 && one.nodes[0] === name);
  const guest = layer === "inner" && store.cluster.workloads.find((one) => one.id === node.guest);
  const use = (each) => `${resourceName(each)} ${node.load[each] === null ? "unknown" : percent(node.load[each])} of ${amount(each, node.capacity[each])}`;
  const measures = isOff ? [] : resources;
  open(name,
    h("p", condition(node), " ", node.reason),
    store.status.problems.filter((one) => one.layer === layer && one.nodes.includes(name))
      .map((one) => h(one.severity === "info" ? "p" : "p.bad", `${one.reason} ${one.next_step ?? ""}`)),
    guest && h("p", "It runs in ", workloadLink(guest.id, guest.name, "its guest", "workloads"), " on the host ",
      link(guest.node, null, () => showNode(guest.node, "workloads")), "."),
    h("p", measures.filter((each) => node.capacity[each]).map(use).join(" · ")),
    lack && h("p.bad", `No failover headroom. ${lack.reason}`),
    layer === "workloads" && nodeActions(node, residents, cluster),
    h("h3", counted(residents.length, words.workload)),
    residents.length > 0 && longTable([capital(words.workload), ...measures.map((each) => capital(resourceName(each))), "Notes"], residents, (one) => [
      workloadLink(one.id, one.name, "resident", layer),
      ...measures.map((each) => amount(each, one.amounts[each])),
      node.condition === "down" ? badge("on a node that is down", "bad")
        : [!one.running && badge("stopped"), !one.movable && badge("may not move", "warn")],
    ]),
    h("p.row", Object.entries(node.labels).map(([key, value]) => badge(`${key}=${value}`))));
}
