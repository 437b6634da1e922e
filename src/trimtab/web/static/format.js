// Amounts, times and names, as the command line writes them.

import { badge, h } from "./dom.js";

const UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["bytes", 0]];
const formats = [0, 1, 2].map((maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }));

export const number = (value, digits = 1) => formats[digits].format(value);
export const percent = (value) => (value === null || value === undefined ? "?" : `${Math.round(value)}%`);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const label = (id, name) => (name && !`/${id}`.endsWith(`/${name}`) ? `${name} (${id})` : id);
const WITHOUT_TARGET = { unplaced: "any node", waits: "pending", returns: "comes back", ends: "gone", finishes: "finishes" };
export const route = (move) => `${move.from} → ${move.to || (WITHOUT_TARGET[move.outlook] ?? "evicted")}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const resourceName = (resource) => (resource === "cpu" ? "CPU" : resource);
export const FULL = 90; // percent, from which a load is drawn as trouble

const CONDITIONS = {
  online: ["online", "good"], down: ["down", "bad"], sleeping: ["sleeping", ""], "left-alone": ["not balanced", "quiet"],
};
export const condition = (node) => badge(...(CONDITIONS[node.condition] ?? [node.condition, "warn"]));

export function amount(resource, value) {
  if (value === null) return "unknown";
  if (resource === "cpu") return `${number(value, 2)} ${value === 1 ? "core" : "cores"}`;
  if (!/^(memory$|disk$|storage:)/.test(resource)) return number(value, 2);
  const [unit, size] = UNITS.find(([, least]) => value >= least);
  return `${number(value / (size || 1))} ${unit}`;
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0), minutes = Math.floor(whole / 60);
  if (minutes >= 2880) return `${Math.floor(minutes / 1440)} days ${Math.floor(minutes / 60) % 24} h`;
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  if (minutes >= 10) return `${minutes} min`;
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}

export const clockTime = (time, timeStyle = "short") => new Date(time * 1000).toLocaleTimeString([], { timeStyle });
export const dateTime = (time) =>
  new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

// Ages go by the daemon's clock, whatever this machine's says.
let offset = 0;
export const setClock = (time) => { offset = time - Date.now() / 1000; };
export const now = () => Date.now() / 1000 + offset;
export const age = (time) => h("time", { "data-since": time, title: dateTime(time) }, duration(now() - time));

export function advanceAges() {
  for (const element of document.querySelectorAll("[data-since]")) {
    const elapsed = now() - element.dataset.since;
    if (element instanceof HTMLProgressElement) element.value = Math.min(elapsed, element.max * 0.95);
    else element.textContent = duration(elapsed);
  }
}
