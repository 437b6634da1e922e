// A workload's "why", a node's details, and the last question before moves.

import { get } from "./api.js";
import { badge, focusKey, h, link, table } from "./dom.js";
import { amount, counted, dateTime, duration, label, number, percent, route } from "./format.js";
import { action, order } from "./orders.js";
import { drawnPlan, refreshLoad, resource, store, update } from "./store.js";

const MOST_ROWS = 12;
const TONES = { chosen: "good", allowed: "", barred: "bad" };
const dialog = document.querySelector("dialog");
let opener = null;

// What had the focus may have been redrawn meanwhile.
dialog.addEventListener("close", () => document.activeElement.dataset.key || focusKey(opener));
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

function open(title, ...content) {
  const body = h("div", content), close = h("button", { onclick: () => dialog.close() }, "Close");
  if (!dialog.open) opener = document.activeElement.dataset.key;
  dialog.replaceChildren(h("div.inside", h("div.row.head", h("h2", { id: "dialog-title" }, title), close), body));
  if (!dialog.open) dialog.showModal();
  close.focus();
  return body;
}

const closing = (act) => () => { dialog.close(); act(); };

export function confirm(title, content, verb, act) {
  open(title, content, h("p.row", h("button.primary", { onclick: closing(act) }, verb)));
}

/** A table that begins short. */
function longTable(titles, items, row) {
  const holder = h("div", { tabindex: -1 }, table(titles, items.slice(0, MOST_ROWS).map(row)));
  const showAll = () => { holder.replaceChildren(table(titles, items.map(row))); holder.focus(); };
  if (items.length > MOST_ROWS) holder.append(link(`Show all ${number(items.length)}`, null, showAll));
  return holder;
}

export const workloadLink = (id, name, key, plan) => link(label(id, name), `${key} ${id}`, () => showWhy(id, name, plan));

export async function showWhy(id, name, plan = drawnPlan()?.id) {
  const body = open(label(id, name), h("p.quiet", "Working it out…"));
  const [why, past] = await Promise.allSettled([
    get("why", { workload: id, plan }), get("history", { workload: id, limit: 5 }),
  ]);
  const moves = past.value?.moves ?? [];
  body.replaceChildren(h("div",
    why.value ? account(why.value) : h("p.bad", why.reason.message),
    moves.length > 0 && [h("h3", "Its last moves"), table(["When", "Move", "Result", "Why"], moves.map((one) =>
      [dateTime(one.requested_at), route(one.move), one.state, one.detail || one.move.reason]))]));
}

function account(why) {
  const known = new Map(store.cluster?.workloads.map((one) => [one.id, one]));
  const sizes = Object.entries(known.get(why.workload)?.amounts ?? {});
  const spreads = Object.keys(why.nodes.find((option) => option.spread)?.spread ?? {});
  const fate = why.target ? `Moves from ${why.node} to ${why.target}` : `${why.outlook ? "Leaves" : "Stays on"} ${why.node}`;
  return [
    h("p.lead", h("strong", fate), `. ${why.reason}`),
    h("p.quiet", sizes.map(([name, size]) => `${name} ${amount(name, size)}`).join(" · ")),
    why.group.length > 0 &&
      h("p", `It goes only together with ${why.group.map((id) => label(id, known.get(id)?.name)).join(", ")}.`),
    h("h3", "If it ended on each node, with the rest as planned"),
    longTable(["Node", "Verdict", ...spreads.map((name) => `Spread of ${name}`), "Plan cost", "Why not"], why.nodes, (option) => [
      option.node === why.node ? `${option.node} (now)` : option.node,
      badge(option.verdict, TONES[option.verdict]),
      ...spreads.map((name) => option.spread && number(option.spread[name])),
      option.spread && duration(option.cost),
      option.reasons.join(" "),
    ]),
  ];
}

export function showNode(name) {
  const { nodes, workloads, resources } = store.cluster, node = nodes.find((one) => one.name === name);
  if (!node) return;
  const residents = workloads.filter((one) => one.node === name)
    .sort((a, b) => b.amounts[resource()] - a.amounts[resource()]);
  const lack = store.failover?.reasons.find((one) => one.nodes.length === 1 && one.nodes[0] === name);
  const undrain = () => confirm(`End the maintenance of ${name}?`,
    h("p", "The node takes workloads again. You will be offered a plan that brings back those that left."),
    "End maintenance", () => order(`Undrain ${name}`, "nodes", name, "undrain"));
  const chart = () => { update({ charted: name }); refreshLoad(); focusKey("load title"); };
  open(name,
    h("p", badge(node.state, { online: "good", sleeping: "" }[node.state] ?? "warn"), " ", node.reason),
    node.state !== "sleeping" && h("p", resources.map((each) => `${each} ${percent(node.load[each])} of ${amount(each, node.capacity[each])}`).join(" · ")),
    lack && h("p.bad", `No failover headroom. ${lack.reason}`),
    h("p.row",
      !["offline", "sleeping"].includes(node.state) && (node.state !== "maintenance" || residents.length > 0) &&
        action("Preview a drain", null, closing(() => order("Preview", "nodes", name, "preview-drain"))),
      node.state === "maintenance" && store.status.role === "leading" && action("Undrain", null, undrain),
      h("button", { onclick: closing(chart) }, "Chart its load")),
    h("h3", counted(residents.length, "workload")),
    residents.length > 0 && longTable(["Workload", ...resources, "Notes"], residents, (one) => [
      workloadLink(one.id, one.name, "resident"),
      ...resources.map((each) => amount(each, one.amounts[each])),
      [!one.running && badge("stopped"), !one.movable && badge("may not move", "warn")],
    ]),
    h("p.row", Object.entries(node.labels).map(([key, value]) => badge(`${key}=${value}`))));
}
