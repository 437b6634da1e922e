// Puts the parts together, and polls while the tab is in view.

import { token } from "./api.js";
import { loadChart } from "./chart.js";
import { byId, h, paint } from "./dom.js";
import { advanceAges } from "./format.js";
import { layOut } from "./layout.js";
import { nodeList, overview } from "./nodes.js";
import * as panels from "./panels.js";
import { movingCard, planCards } from "./plans.js";
import { rollCard, rollMoment } from "./roll.js";
import { changes, drawnPlan, mayChange, refresh, refreshLoad, resource, store, update } from "./store.js";

const POLL = 1000, POLL_HIDDEN = 30_000;
const THEMES = ["system", "light", "dark"];
const json = JSON.stringify;

let layout = null, laidOut = [], pressed = null;

function drawCluster() {
  const { cluster, failover } = store, inputs = [cluster, drawnPlan()?.id, resource()];
  if (inputs.some((input, index) => input !== laidOut[index])) {
    [layout, laidOut] = [layOut(cluster, drawnPlan(), resource()), inputs];
  }
  paint(byId("resources"), [layout], () => cluster.resources.map((name) => h("button", {
    "aria-pressed": String(name === resource()), "data-key": `resource ${name}`,
    onclick: () => { update({ resource: name }); refreshLoad(); },
  }, name)));
  paint(byId("figures"), [layout, failover], () => panels.figures(layout, cluster, failover));
  paint(byId("overview"), [layout], () => overview(layout));
  paint(byId("nodes"), [layout, store.search, store.page], () => nodeList(layout));
  paint(byId("load"), [store.load], () => loadChart(store.load));
  paint(byId("failover"), [failover], () => panels.failoverPanel(failover));
}

function draw() {
  // A click is lost if its button is replaced or shifted while it is down. The next poll draws again.
  if (pressed?.matches(":active")) return;
  const { status, lost } = store, isLocked = lost?.status === 401;
  if (isLocked && byId("sign-in").hidden) queueMicrotask(() => byId("token").focus());
  byId("sign-in").hidden = !isLocked;
  byId("refused").textContent = isLocked && token.get() ? "The daemon refused that token." : "";
  const main = document.querySelector("main");
  main.hidden = isLocked || !status;
  main.classList.toggle("lost", Boolean(lost));
  if (!status && !lost) return;
  const worries = [lost?.message, store.failures, status?.health, status?.trouble, status?.paused_at, json(status?.warnings)];
  paint(byId("banners"), worries, () => !isLocked && panels.banners(store));
  paint(byId("controls"), [lost?.message, status?.role, status?.ask_first, status?.paused_at], () => !lost && panels.controls(status));
  if (main.hidden) return;
  document.title = status.plans.some((plan) => plan.state === "waiting") ? "A plan waits · trimtab" : "trimtab";
  byId("balancing").hidden = !(store.cluster && resource());
  byId("history").hidden = !status.balancing;
  byId("scaling").hidden = !store.scaling;
  paint(byId("roll"), [json({ ...status.roll, read_at: null }), json(rollMoment(status.roll))], () => rollCard(status.roll));
  paint(byId("verdict"), [status.verdict, status.verdict_at, store.plans, status.moving.length], () => status.balancing && panels.verdict(status));
  paint(byId("moving"), [json(status.moving)], () => movingCard(status.moving));
  const progress = drawnPlan()?.state === "running" && store.cluster;
  paint(byId("plans"), [store.plans, store.unfolded, progress, mayChange(), status.paused_at, json(status.orders)], planCards);
  paint(byId("history"), [store.history], () => panels.historyPanel(store.history));
  if (store.scaling) paint(byId("scaling"), [store.scaling], () => panels.scalingPanel(store.scaling));
  if (!byId("balancing").hidden) drawCluster();
}

function useTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
}

/** A fragment is sent to no server, and is taken out of the address at once. */
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  token.set(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}

async function poll() {
  for (;;) {
    if (!(store.lost?.status === 401 && !token.get())) await refresh();
    await new Promise((resolve) => {
      setTimeout(resolve, document.hidden ? POLL_HIDDEN : POLL);
      document.onvisibilitychange = resolve;
    });
  }
}

changes.addEventListener("change", draw);
addEventListener("pointerdown", ({ target }) => { pressed = target.closest("button, summary, g"); });
addEventListener("pointerup", () => { pressed = null; });
addEventListener("hashchange", takeToken);
byId("theme").addEventListener("click", () => {
  const theme = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
  localStorage.setItem("theme", theme);
  useTheme(theme);
});
byId("search").addEventListener("input", ({ target }) => update({ search: target.value.trim().toLowerCase(), page: 0 }));
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value);
  event.target.reset();
  refresh();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  byId("search").focus();
});
useTheme(localStorage.getItem("theme") ?? THEMES[0]);
takeToken();
setInterval(advanceAges, 500);
poll();
