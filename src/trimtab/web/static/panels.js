// The daemon's state, the headline figures, failover headroom, history and scaling.

import { showNode } from "./dialogs.js";
import { badge, fold, h, link, table } from "./dom.js";
import { age, counted, dateTime, duration, label, number, percent, route } from "./format.js";
import { compared, spread } from "./layout.js";
import { action, order } from "./orders.js";
import { refresh, store, update } from "./store.js";

const FIRST_REASONS = 4, MOST_HISTORY = 1000;
const RESULTS = { arrived: "good", done: "good", failed: "bad", refused: "bad", stale: "warn", held: "warn" };

export function controls({ role, ask_first: asks, paused_at: paused, may_change: may, balancing }) {
  const mode = { leading: asks ? "asks first" : "acts by itself", observing: "observing only" }[role] ?? role;
  return [
    paused ? badge("paused", "warn") : badge(mode, role === "leading" ? "good" : ""),
    balancing && !may && h("span.quiet", "Read-only: daemon.listen_token is not set"),
    h("span.end"),
    paused ? action("Resume", "pause", () => order("Daemon", "resume"), { tone: "primary" })
      : role !== "observing" && action("Pause", "pause", () => order("Daemon", "pause")),
  ];
}

export function banners({ status, lost, failures }) {
  const banner = (tone, ...content) => h(`div.banner.${tone}`, content);
  if (lost) return banner("bad", lost.message, status && h("div", `What you see is from ${dateTime(status.time)}.`));
  return [
    status.health === "stalled" && banner("bad", "The daemon's loop has given no sign of life for ten minutes."),
    status.trouble && banner("bad", `The daemon cannot work: ${status.trouble}`),
    failures && banner("bad", `Parts of this page are out of date. ${failures}`),
    status.paused_at && banner("warn", `Paused since ${dateTime(status.paused_at)}. No move starts, not even for a drain.`,
      status.scaling && " This instance scales nothing either."),
    status.warnings.length > 0 && banner("plain", fold("warnings", counted(status.warnings.length, "warning"),
      h("ul.plain", status.warnings.map((text) => h("li", text))))),
  ];
}

export function verdict(status) {
  const running = status.plans.find((plan) => plan.state === "running");
  if (running) return `Carrying out a plan of ${counted(running.moves, "move")}, ${status.moving.length} in flight`;
  if (!status.verdict_at) return "No cycle has ended yet";
  return [h("span.quiet", age(status.verdict_at), " ago: "), status.verdict];
}

export function figures({ rows, changes, resource }, cluster, failover) {
  const figure = (title, value, note, tone = "") => h("div.card", h("dt", title), h(`dd.value.${tone}`, value), h("dd.quiet", note));
  const both = (of, text) => [text(of("now")), changes && h(of("after") < of("now") ? "span.good" : "span", ` → ${text(of("after"))}`)];
  const fullest = (when) => compared(rows, when).sort((a, b) => b[when].load - a[when].load)[0];
  const online = rows.filter((row) => row.node.state === "online").length, isBalanced = cluster.balanced.includes(resource);
  const safe = failover && Object.values(failover.failover).filter(Boolean).length;
  const byHand = failover && Object.values(failover.not_restarted).flat().length;
  return [
    figure("Nodes online", `${number(online)} of ${number(rows.length)}`, counted(cluster.workloads.length, "workload"),
      rows.some((row) => !["online", "sleeping"].includes(row.node.state)) ? "warn" : ""),
    figure(`Spread of ${resource}`, both((when) => spread(rows, when), (points) => (points === null ? "?" : number(points))),
      isBalanced ? `points; the tolerance is ${number(cluster.tolerance)}`
        : `points; ${cluster.balanced.length ? `balancing goes by ${cluster.balanced.join(" and ")}` : "balancing is off"}`,
      isBalanced && spread(rows, "now") > cluster.tolerance ? "warn" : ""),
    figure("Fullest node", both((when) => fullest(when)?.[when].load, percent),
      fullest("now") ? `${fullest("now").node.name}, by ${resource} ${cluster.mode}` : "no load is known"),
    figure("Failover headroom", failover ? `${number(safe)} of ${number(Object.keys(failover.failover).length)}` : "…",
      byHand ? `nodes could fail, one at a time, but nothing would restart ${counted(byHand, "workload")}`
        : "nodes could fail, one at a time",
      failover?.reasons.length || byHand ? "warn" : ""),
  ];
}

export function failoverPanel(failover) {
  const title = h("h2", "Failover headroom");
  if (!failover) return [title, h("p.quiet", "Working it out…")];
  const { answers, at_once: atOnce } = failover;
  const byHand = Object.keys(answers).filter((name) => answers[name] === "by hand").map((name) => ({
    nodes: [name],
    reason: `there is room, but nothing would restart ${counted(failover.not_restarted[name].length, "workload")}`,
  }));
  const reasons = [...failover.reasons, ...byHand];
  const item = ({ nodes, reason, proven }) => h("li",
    nodes.map((name) => [link(name, `lack ${nodes} ${name}`, () => showNode(name)), " "]),
    badge(nodes.length === 1 ? answers[nodes[0]] : proven ? "no" : "not sure", proven ? "bad" : "warn"),
    h("div.quiet", reason));
  return [
    title,
    h("p", `Could the workloads restart elsewhere if ${atOnce > 1 ? `up to ${atOnce} nodes` : "a node"} failed now? `,
      reasons.length ? "Not for these:" : badge("yes, for every node", "good")),
    h("ul.plain", reasons.slice(0, FIRST_REASONS).map(item)),
    reasons.length > FIRST_REASONS &&
      fold("lacks", `${number(reasons.length - FIRST_REASONS)} more`, h("ul.plain", reasons.slice(FIRST_REASONS).map(item))),
    failover.warnings.map((text) => h("p.quiet.small", text)),
    h("p.quiet.small", "As of ", age(failover.looked_at), " ago"),
  ];
}

export function historyPanel(history) {
  const moves = history?.moves ?? [];
  const more = () => { update({ historyLimit: store.historyLimit * 10 }); refresh(); };
  return [
    h("h2", "History"),
    !moves.length ? h("p.quiet", history ? "No moves are recorded." : "Reading the journal…")
      : table(["When", "Workload", "Move", "Result", "Took", "Why"], moves.map((one) => [
        dateTime(one.requested_at), label(one.move.workload, one.move.name), route(one.move),
        badge(one.state, RESULTS[one.state]), one.ended_at && duration(one.ended_at - one.requested_at),
        [one.move.reason, one.detail && h(`div.${RESULTS[one.state] ?? "quiet"}`, one.detail)],
      ])),
    moves.length >= store.historyLimit && moves.length < MOST_HISTORY && link("Show more", "more history", more),
  ];
}

function decisionRow(one) {
  const count = one.count === null ? "?" : one.count === one.before ? number(one.count) : `${one.before} → ${one.count}`;
  const text = (value) => (typeof value === "number" ? String(Number(value.toPrecision(6))) : JSON.stringify(value));
  return [
    dateTime(one.time),
    [h("strong", one.name), h("div.quiet", `${one.kind} of ${one.policy}`)],
    [h("strong", count), one.wanted !== null && one.wanted !== one.count && h("div.quiet", `wanted ${one.wanted}`)],
    [badge(one.outcome, ["missing", "failed", "unread"].includes(one.outcome) ? "bad" : ""),
      one.result !== "none" && badge(one.result, RESULTS[one.result])],
    [one.reason, [one.detail, ...one.notes].filter(Boolean).map((note) => h("div.quiet", note)),
      one.held_since && h("div.warn", "Held for ", age(one.held_since))],
    Object.entries(one.inputs).map(([name, value]) => h("div", h("code", `${name} = ${text(value)}`))),
  ];
}

export function scalingPanel(scaling) {
  const decisions = (rows) => table(["When", "Group", "Count", "Outcome", "Why", "Inputs"], rows.map(decisionRow));
  return [
    h("div.row.head", h("h2", "Scaling"), badge(scaling.role), scaling.health !== "ok" && badge(scaling.health, "bad")),
    scaling.trouble && h("p.bad", scaling.trouble),
    scaling.latest.length ? decisions(scaling.latest) : h("p.quiet", "No policy has made a decision yet."),
    scaling.changes.length > 0 && fold("changes", "Earlier changes and holds", decisions(scaling.changes)),
  ];
}
