// Nodes with their workloads drawn to size. A large cluster also gets a column for each node.

import { showNode, showWhy } from "./dialogs.js";
import { badge, h, link, svg } from "./dom.js";
import { FULL, amount, condition, counted, label, number, percent, resourceName } from "./format.js";
import { isFound } from "./search.js";
import { store, update } from "./store.js";

const PER_PAGE = 10, ALL_UP_TO = 16;
const SLIVER = 0.005; // of a bar: so thin that a line between two would hide both
const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** A bar is one stop for Tab. Arrows go along it, and to the bar above or below. */
function walk(event) {
  const bar = event.currentTarget, bars = [...document.querySelectorAll(".bar:has(button)")];
  const parts = [...bar.querySelectorAll("button")], step = STEPS[event.key];
  const rise = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step && !rise) return;
  event.preventDefault();
  if (rise) bars[bars.indexOf(bar) + rise]?.querySelector("button[tabindex='0']").focus();
  else parts[Math.min(Math.max(parts.indexOf(event.target) + step, 0), parts.length - 1)].focus();
}

function rove(event) {
  for (const part of event.currentTarget.querySelectorAll("button")) part.tabIndex = part === event.target ? 0 : -1;
}

function block(part, index, when, { top, resource }) {
  const fate = part.target === "" ? "is evicted" : part.target && (when === "now" ? `leaves for ${part.target}` : `arrives from ${part.node}`);
  const words = [
    label(part.id, part.name), amount(resource, part.size), fate, !part.movable && "may not move",
    part.hosts && `the Kubernetes node ${part.hosts}`,
  ];
  const classes = [
    fate && (when === "now" ? "leaves" : "arrives"), part.hosts && "hosts", part.moving_to && "flying", !part.movable && "fixed",
    part.share / top < SLIVER && "sliver", store.search && isFound(part.id, part.name) && "found",
  ];
  const title = words.filter(Boolean).join(", ");
  return h(["button.block", ...classes].filter(Boolean).join("."), {
    style: { width: `${(100 * part.share) / top}%` }, title, "aria-label": title, tabindex: index ? -1 : 0,
    "data-key": `${when} ${part.id}`, onclick: () => showWhy(part.id, part.name),
  }, h("span", part.name || part.id));
}

function bar(row, when, layout) {
  const { parts, overhead, load } = row[when], { top, resource } = layout;
  const properties = { role: "toolbar", "aria-label": `${row.node.name} ${when}`, onkeydown: walk, onfocusin: rove };
  const { condition: is, capacity, measured, state } = row.node, isUnread = capacity[resource] || !measured || state === "offline";
  const gap = { sleeping: "switched off", down: "down" }[is] ?? (isUnread ? "load unknown" : `no ${resourceName(resource)}`);
  return [
    h("span.when", layout.changes && when),
    load === null ? h(`div.bar.unknown.${is}`, h("span", `${gap} · ${counted(parts.length, layout.cluster.words.workload)}`)) : h("div.bar", properties,
      h("span.overhead", { style: { width: `${(100 * overhead) / top}%` }, title: "The node's own use" }),
      parts.filter((part) => part.share > 0).map((part, index) => block(part, index, when, layout)),
      top > 100 && h("span.full", { style: { left: `${10000 / top}%` } })),
    h(load >= FULL ? "span.load.bad" : "span.load", load !== null && percent(load)),
  ];
}

function nodeRow(row, layout) {
  const { name, state, capacity } = row.node, size = capacity[layout.resource];
  return h("li.node",
    h("div.name", link(name, `node ${name}`, () => showNode(name)),
      state !== "online" ? condition(row.node)
        : row.toDrain ? badge("to drain", "warn") : size > 0 && h("small", amount(layout.resource, size))),
    h("div.bars", bar(row, "now", layout), row.changes && bar(row, "after", layout)));
}

/** In a long list, what needs an eye comes first. */
function ordered(rows) {
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  if (rows.length <= ALL_UP_TO) return [...rows].sort((a, b) => byName(a.node.name, b.node.name));
  const isOut = ({ node, now, toDrain }) =>
    toDrain || ["maintenance", "cordoned"].includes(node.condition) || (node.condition === "online" && now.load === null);
  const urgency = (row) => 4 * (row.node.condition === "down") + 2 * isOut(row) + row.changes;
  return [...rows].sort((a, b) => urgency(b) - urgency(a) || b.now.load - a.now.load);
}

export function nodeList(layout) {
  const rows = ordered(layout.rows).filter((row) => isFound(row.node.name) ||
    [...row.now.parts, ...row.after.parts].some((part) => isFound(part.id, part.name)));
  const size = layout.rows.length > ALL_UP_TO ? PER_PAGE : ALL_UP_TO;
  const pages = Math.ceil(rows.length / size), page = Math.max(Math.min(store.page, pages - 1), 0);
  const turn = (text, to) => {
    const isEnd = to < 0 || to >= pages; // not `disabled`, which would drop the focus
    return h("button", { "data-key": text, "aria-disabled": String(isEnd), onclick: () => isEnd || update({ page: to }) }, text);
  };
  const key = (kind, text) => h("span", h(`i.swatch.${kind}`), text);
  const { words, inner } = layout.cluster;
  if (!rows.length) return h("p.quiet", `No ${words.node} or ${words.workload} has such a name.`);
  return [
    h("div.node.axis", { "aria-hidden": "true" }, h("span"), h("div.bars", h("span"),
      h("div", [0, 0.5, 1].map((share) => h("span", percent(share * layout.top)))))),
    h("ul", rows.slice(page * size, (page + 1) * size).map((row) => nodeRow(row, layout))),
    pages > 1 && h("p.row", turn("Previous", page - 1), turn("Next", page + 1), h("span.quiet",
      `${page * size + 1}–${Math.min((page + 1) * size, rows.length)} of ${number(rows.length)}: ` +
      "out of service first, then those in the plan, then the fullest")),
    h("p.legend", key("stays", "stays"), key("leaves", "leaves"), key("arrives", "arrives"), key("fixed", "may not move"),
      key("overhead", `the ${words.node}'s own`), inner && key("stays.hosts", "a Kubernetes node"),
      h("span.hint", `Select a ${words.workload} to see why, or a ${words.node} for its details`)),
  ];
}

export function overview({ rows, top, changes, resource }) {
  if (rows.length <= ALL_UP_TO) return null;
  const height = (row) => row.now.load ?? (row.node.condition === "down" ? top + 1 : -1);
  const sorted = [...rows].sort((a, b) => height(b) - height(a));
  const width = rows.length > 150 ? 1 : 0.85;
  const column = (row, x) => {
    const box = (from, to, kind) => svg("rect", { x, width, y: top - to, height: Math.max(to - from, 0), class: kind });
    const now = row.now.load, after = row.after.load ?? now;
    return svg("g", { onclick: () => showNode(row.node.name) },
      svg("title", {}, `${row.node.name}: ${now === null ? row.node.condition : percent(now)}${row.changes ? ` → ${percent(after)}` : ""}`),
      box(0, top, now !== null ? "track" : row.node.condition === "down" ? "down" : "blind"),
      now !== null && box(0, Math.min(now, after), "stays"),
      row.changes && now !== null && (after < now ? box(after, now, "leaves") : box(now, after, "arrives")));
  };
  const caption = `All ${number(rows.length)} nodes by ${resourceName(resource)}, fullest first${changes ? ", with what the plan takes off and adds" : ""}`;
  return h("figure.skyline", h("div.scale", h("span", percent(top)), h("span", percent(top / 2)), h("span", "0%")),
    svg("svg", { viewBox: `0 0 ${rows.length} ${top}`, preserveAspectRatio: "none", role: "img", "aria-label": caption },
      sorted.map(column)),
    h("figcaption.quiet", caption));
}
