// Plans with their reasons, cost and bound, and the moves in flight.

import { confirm, workloadLink } from "./dialogs.js";
import { badge, fold, h, link } from "./dom.js";
import { age, counted, duration, label, now, number, route } from "./format.js";
import { movesOf } from "./layout.js";
import { action, order } from "./orders.js";
import { drawnPlan, isOfNodes, store, update } from "./store.js";

const FIRST_MOVES = 50, FIRST_UNDONE = 20;
const STATES = {
  waiting: ["waits for approval", "warn"], running: ["running", "good"], observed: ["observing only", ""],
  paused: ["paused", "warn"], rejected: ["rejected", ""], idle: ["no moves", ""],
};

function title({ subject, plan }) {
  if (subject === "drain") return `Drain of ${plan.goal.drain.join(", ")}`;
  if (subject === "return") return `Return to ${Object.values(plan.goal.bring_back)[0]}`;
  if (plan.switch_off?.length) return `Switch-off of ${plan.switch_off.join(", ")}`;
  return { storage: "Plan for disks", inner: "Plan for pods" }[subject] ?? "Plan";
}

const nameOf = (offer, id, name, key) =>
  (isOfNodes(offer) ? workloadLink(id, name, `${offer.id} ${key}`, offer.id) : h("strong", label(id, name)));

function moveList(offer) {
  const { waves } = offer.plan, all = waves.flatMap((wave, index) => wave.map((move) => [move, index]));
  const shown = store.unfolded === offer.id ? all : all.slice(0, FIRST_MOVES);
  const places = new Map(offer.state === "running" ? store.cluster?.workloads.map((one) => [one.id, one.node]) : []);
  return h("ol.moves", { "data-key": `moves ${offer.id}` },
    shown.map(([move, wave]) => h("li",
      waves.length > 1 && move === waves[wave][0] && h("h3", `Wave ${wave + 1} of ${waves.length}`),
      h("div.row", nameOf(offer, move.workload, move.name, wave), h("span", route(move)),
        move.downtime && badge("restarts", "bad"), places.get(move.workload) === move.to && badge("arrived", "good")),
      h("div.quiet", h("span.cost", duration(move.cost)), move.reason, move.awaits && ` ${move.awaits}`))),
    shown.length < all.length &&
      h("li", link(`Show all ${number(all.length)} moves`, null, () => update({ unfolded: offer.id }))));
}

function undone(offer) {
  const { unresolved } = offer.plan, names = new Map(Object.entries(offer.names));
  const item = (one) => h("li", one.workload ? [nameOf(offer, one.workload, names.get(one.workload), "stays"), ": "]
    : one.node && [h("strong", one.node), ": "], one.reason);
  return unresolved.length > 0 && [
    h("h3.warn", "Left undone"),
    h("ul.plain", unresolved.slice(0, FIRST_UNDONE).map(item)),
    unresolved.length > FIRST_UNDONE && fold(`undone ${offer.id}`, `${number(unresolved.length - FIRST_UNDONE)} more`,
      h("ul.plain", unresolved.slice(FIRST_UNDONE).map(item))),
  ];
}

function effects(offer) {
  const { spread_before: before, spread_after: after, cut_short: cut } = offer.plan;
  const stuck = offer.plan.unresolved.filter((one) => one.purpose === "drain").length;
  const isAllOrNothing = offer.subject === "drain" && store.cluster?.platform === "kubernetes";
  return [
    Object.keys(before).filter((name) => name in after).map((name) =>
      h("p", `Spread of ${name}: `, h("strong", `${number(before[name])} → ${number(after[name])}`), " points")),
    offer.moves > 0 && h("p", offer.cost),
    offer.plan.switch_off?.length > 0 && h("p.warn", `${offer.plan.switch_off.join(", ")} will then be switched off.`),
    cut && h("p.warn", `The ${cut} cut this plan short.`),
    stuck > 0 && h("p.bad", `${counted(stuck, "workload")} cannot leave, so the drain will `,
      isAllOrNothing ? "be refused as a whole." : "not be complete."),
  ];
}

/** The question is bound to this plan's id, so a plan that replaces it meanwhile is not approved unseen. */
function approve(offer) {
  const moves = movesOf(offer), restarts = moves.filter((move) => move.downtime);
  const deed = offer.subject === "drain" ? `Put ${offer.plan.goal.drain.join(", ")} in maintenance and make` : "Make";
  const hosts = offer.plan.switch_off?.join(", ");
  confirm(hosts ? `Switch off ${hosts}?` : `${deed} ${counted(moves.length, "move")}?`, [
    effects(offer),
    restarts.length > 0 && h("p.bad", `${counted(restarts.length, "workload")} will restart: `,
      restarts.slice(0, FIRST_UNDONE).map((move) => label(move.workload, move.name)).join(", "),
      restarts.length > FIRST_UNDONE && ", …"),
    h("p.quiet", "The plan is checked against the cluster again first. If it has gone stale, nothing moves."),
  ], hosts ? "Switch off" : offer.subject === "drain" ? "Drain" : `Make ${counted(moves.length, "move")}`, () => order(title(offer), "plans", offer.id, "approve"));
}

function buttons(offer) {
  const { paused_at: paused, orders } = store.status, isAsked = ["drain", "return"].includes(offer.subject);
  const given = orders.some((one) => one.subject === offer.id) && "The daemon has your answer";
  if (offer.state === "rejected") return action("Plan again", "again", () => order("Plan again", "plans"));
  const refuse = isAsked ? "Discard" : "Reject";
  const reject = action(refuse, `reject ${offer.id}`, () => order(title(offer), "plans", offer.id, "reject"));
  if (offer.state !== "waiting") return isAsked && offer.state === "observed" && reject;
  return [
    action(offer.subject === "drain" ? "Drain…" : "Approve…", `approve ${offer.id}`, () => approve(offer),
      { tone: "primary", barred: given || (paused && "Resume the daemon first") || null }),
    reject,
  ];
}

function card(offer) {
  const isPreview = offer.subject === "drain" && offer.state !== "running";
  return h(`section.card.plan.${offer.state}`, { "aria-label": title(offer) },
    h("div.row.head", h("h2", { tabindex: -1, "data-key": `plan ${offer.id}` }, title(offer)),
      isPreview ? badge("preview", "warn") : badge(...STATES[offer.state])),
    offer.moves > 0 ? [h("p.lead", counted(offer.moves, "move")), effects(offer)]
      : offer.plan.switch_off?.length ? effects(offer) : h("p", isPreview ? "No move is planned." : offer.held_back ? `Holding. ${offer.held_back}` : "Nothing to move."),
    h("div.row", buttons(offer)),
    offer.moves > 0 && moveList(offer),
    undone(offer),
    offer.plan.warnings.map((text) => h("p.warn", text)),
    h("p.quiet.small", offer.state === "running" ? "Planned " : "Checked ", age(offer.checked_at), " ago"));
}

export function planCards() {
  const first = drawnPlan(), plans = [...store.plans].sort((a, b) => (b === first) - (a === first));
  return plans.length ? plans.map(card)
    : h("section.card", h("h2", "Plan"), h("p.quiet", "None is pending. The next cycle plans again."));
}

export function movingCard(moving) {
  return moving.length > 0 && h("section.card", { "aria-label": "Moves in flight" },
    h("h2", "In flight"),
    h("ul.moves", moving.map(({ move, since, stage }) => h("li",
      h("div.row", h("strong", label(move.workload, move.name)), h("span", route(move))),
      h("progress", {
        max: move.cost || 1, value: Math.min(now() - since, move.cost * 0.95), "data-since": since,
        "aria-label": "Time taken, against the estimate",
      }),
      h("div.quiet", age(since), ` of an estimated ${duration(move.cost)}`, stage && ` · ${stage}`)))));
}
