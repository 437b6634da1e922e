// The daemon's state, the headline figures, failover headroom, history and scaling.

import { showNode } from "./dialogs.js";
import { badge, focusOnceThere, fold, foldedList, h, link, table } from "./dom.js";
import { FULL, age, capital, counted, dateTime, duration, label, number, percent, resourceName, route } from "./format.js";
import { fullestFirst, spread } from "./layout.js";
import { action, order } from "./orders.js";
import { refresh, store, update } from "./store.js";

const FIRST_REASONS = 4, MOST_HISTORY = 1000;
const RESULTS = { arrived: "good", done: "good", failed: "bad", refused: "bad", stale: "warn", held: "warn" };

export function controls({ role, ask_first: asks, paused_at: paused, may_change: may, has_token: hasToken, balancing, cluster }) {
  const mode = { leading: asks ? "asks first" : "acts by itself", observing: "observing only" }[role] ?? role;
  return [
    cluster && h("strong", cluster),
    paused ? badge("paused", "warn") : badge(mode, role === "leading" ? "good" : ""),
    balancing && !may && h("span.quiet", `Read-only: ${hasToken ? "this token changes nothing" : "daemon.listen_token is not set"}`),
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
    status.trouble && !status.problems.length && banner("bad", `The daemon cannot work: ${status.trouble}`),
    failures && banner("bad", `Parts of this page are out of date. ${failures}`),
    status.paused_at && banner("warn", `Paused since ${dateTime(status.paused_at)}. No move starts, not even for a drain.`,
      status.scaling && " This instance scales nothing either."),
    status.warnings.length > 0 && banner("plain", fold("warnings", counted(status.warnings.length, "warning"),
      h("ul.plain", status.warnings.map((text) => h("li", text))))),
  ];
}

export function figures({ rows, changes, resource, cluster }, failover) {
  const figure = (title, value, note, tone = "") => h("div.card", h("dt", title), h(`dd.value.${tone}`, value), h("dd.quiet", note));
  const both = (of, text, most = Infinity) => [text(of("now")), changes &&
    h(`span.${of("after") >= most ? "bad" : of("after") < of("now") ? "good" : "plain"}`, ` → ${text(of("after"))}`)];
  const fullest = (when) => fullestFirst(rows, when)[0], count = (condition) => rows.filter((row) => row.node.condition === condition).length;
  const { words, balanced, tolerance, mode, objective } = cluster, isBalanced = balanced.includes(resource), name = resourceName(resource);
  const others = Object.entries({ down: "down", maintenance: "in maintenance", cordoned: "cordoned", sleeping: "asleep", "left-alone": "not balanced" })
    .filter(([condition]) => count(condition)).map(([condition, text]) => `${number(count(condition))} ${text}`);
  const names = [...new Set([fullest("now"), changes && fullest("after")].filter(Boolean).map((row) => row.node.name))];
  return [
    figure(`${capital(words.node)}s online`, `${number(count("online") + count("left-alone"))} of ${number(rows.length)}`,
      [...others, counted(cluster.workloads.length, words.workload)].join(", "),
      count("down") ? "bad" : count("maintenance") + count("cordoned") ? "warn" : ""),
    figure(`Spread of ${name}`, both((when) => spread(rows, when), (points) => (points === null ? "?" : number(points))),
      objective === "contention" ? `points between the fullest and the emptiest ${words.node}` : isBalanced ? `points; the tolerance is ${number(tolerance)}`
        : `points${balanced.length ? `; balancing goes by ${balanced.map(resourceName).join(" and ")}` : ""}`),
    figure(`Fullest ${words.node}`, both((when) => fullest(when)?.[when].load, percent, FULL),
      names.length ? `${names.join(" → ")}, by ${name} ${cluster.evicts && mode === "assigned" ? "requests" : mode}` : "no load is known",
      fullest("now")?.now.load >= FULL ? "bad" : ""),
    cluster === store.cluster && figure("Failover headroom", ...headroom(failover, cluster)),
  ];
}

/** A node that is down has failed already, so it is not among those that could. */
function headroom(failover, { nodes, words }) {
  if (!failover) return ["…", "nodes could fail, one at a time"];
  const up = nodes.filter((node) => node.condition !== "down" && node.name in failover.failover);
  const safe = up.filter((node) => failover.failover[node.name]).length;
  const byHand = up.flatMap((node) => failover.not_restarted[node.name] ?? []).length;
  return [
    `${number(safe)} of ${number(up.length)}`,
    `nodes could fail, one at a time${byHand ? `, but nothing would restart ${counted(byHand, words.workload)}` : ""}`,
    safe < up.length || byHand ? "warn" : "",
  ];
}

export function failoverPanel(failover, { nodes: all, words }) {
  const title = h("h2", "Failover headroom");
  if (!failover) return [title, h("p.quiet", "Working it out…")];
  const { answers, at_once: atOnce } = failover;
  const byHand = Object.keys(answers).filter((name) => answers[name] === "by hand").map((name) => ({
    nodes: [name],
    reason: `there is room, but nothing would restart ${counted(failover.not_restarted[name].length, words.workload)}`,
  }));
  const down = new Set(all.filter((node) => node.condition === "down").map((node) => node.name));
  const reasons = [...failover.reasons, ...byHand].filter(({ nodes }) => !nodes.every((name) => down.has(name)));
  const item = ({ nodes, reason, proven }) => h("li",
    nodes.map((name) => [link(name, `lack ${nodes} ${name}`, () => showNode(name, "workloads")), " "]),
    badge(nodes.length === 1 ? answers[nodes[0]] : proven ? "no" : "not sure", proven ? "bad" : "warn"),
    h("div.quiet", reason));
  return [
    title,
    h("p", `Could the ${words.workload}s restart elsewhere if ${atOnce > 1 ? `up to ${atOnce} nodes` : "a node"} failed now? `,
      reasons.length ? "Not for these:" : badge(`yes, for every node${down.size ? " that is up" : ""}`, "good")),
    foldedList("lacks", reasons, FIRST_REASONS, item),
    failover.warnings.map((text) => h("p.quiet.small", text)),
    h("p.quiet.small", "As of ", age(failover.looked_at), " ago"),
  ];
}

export function historyPanel(history) {
  const moves = history?.moves ?? [];
  const more = () => {
    focusOnceThere(`history row ${moves.length}`);
    update({ historyLimit: store.historyLimit * 10 });
    refresh();
  };
  return [
    h("h2", "History"),
    !moves.length ? h("p.quiet", history ? "No moves are recorded." : "Reading the journal…")
      : table(["When", "Workload", "Move", "Result", "Took", "Why"], moves.map((one) => [
        dateTime(one.requested_at), label(one.move.workload, one.move.name), route(one.move),
        badge(one.state, RESULTS[one.state]), one.ended_at && duration(one.ended_at - one.requested_at),
        [one.move.reason, one.detail && h(`div.${RESULTS[one.state] ?? "quiet"}`, one.detail)],
      ]), { key: "history" }),
    moves.length >= store.historyLimit && moves.length < MOST_HISTORY && link("Show more", "more history", more),
  ];
}

/** Only a hold that its group is still in goes on counting. */
function held(one, latest) {
  if (!one.held_since) return null;
  if (one.held_until) return h("div.quiet", `Was held for ${duration(one.held_until - one.held_since)}`);
  const lasts = latest.some((now) => now.held_since && ["policy", "kind", "name"].every((key) => now[key] === one[key]));
  return lasts ? h("div.warn", "Held for ", age(one.held_since)) : h("div.quiet", "Was held; the end is not recorded");
}

/** Only a group's latest decision says whether it is paused. */
function pauseButton({ policy, kind, name, paused }) {
  const give = async () => {
    await order(name, "scaling", policy, kind, name, paused ? "resume" : "pause");
    update({ scalingTurn: store.scalingTurn + 1 });
    await refresh();
  };
  return paused !== undefined && h("div.row", paused && badge("paused", "warn"), action(paused ? "Resume" : "Pause", `pause ${policy}/${kind}/${name}`, give));
}

function decisionRow(one, latest) {
  const count = one.count === null ? "?" : one.count === one.before ? number(one.count) : `${one.before} → ${one.count}`;
  const text = (value) => (typeof value === "number" ? String(Number(value.toPrecision(6))) : JSON.stringify(value));
  return [
    dateTime(one.time),
    [h("strong", one.name), h("div.quiet", `${one.kind} of ${one.policy}`), pauseButton(one)],
    [h("strong", count), one.wanted !== null && one.wanted !== one.count && h("div.quiet", `wanted ${one.wanted}`)],
    [badge(one.outcome, ["stalled", "missing", "failed", "unread"].includes(one.outcome) ? "bad" : ""),
      one.result !== "none" && badge(one.result, RESULTS[one.result])],
    [one.reason, [one.detail, ...one.notes].filter(Boolean).map((note) => h("div.quiet", note)),
      held(one, latest)],
    Object.entries(one.inputs).map(([name, value]) => h("div", h("code", `${name} = ${text(value)}`))),
  ];
}

export function scalingPanel(scaling) {
  const decisions = (rows) => table(["When", "Group", "Count", "Outcome", "Why", "Inputs"], rows.map((one) => decisionRow(one, scaling.latest)));
  return [
    h("div.row.head", h("h2", "Scaling"), badge(scaling.role), scaling.health !== "ok" && badge(scaling.health, "bad")),
    scaling.trouble && h("p.bad", scaling.trouble),
    scaling.latest.length ? decisions(scaling.latest) : h("p.quiet", "No policy has made a decision yet."),
    scaling.changes.length > 0 && fold("changes", "Earlier changes and holds", decisions(scaling.changes)),
  ];
}
