// Builds elements. Strings only ever become text nodes or attribute values.

const SHORT = 28; // characters, below which a cell stays on one line

export const byId = (id) => document.getElementById(id);

function filled(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (value === null || value === undefined || value === false) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

/** `h("p.note", {title: "x"}, "text")`; the properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  return filled(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

export const svg = (tag, properties, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);

/** A sentence of the daemon's, whose commands stand between backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const link = (text, key, onclick) => h("button.link", { "data-key": key, onclick }, text);

/** On a phone each row becomes a block of labelled lines, unless the table is `narrow` enough to fit. */
export function table(titles, rows, { key = null, narrow = false } = {}) {
  const cell = (content, column) => h(content?.length < SHORT && !Array.isArray(content) ? "td.short" : "td",
    { "data-title": titles[column] }, present(content).length > 0 && h("div", content));
  return h("div.wide", h(narrow ? "table" : "table.stacks",
    h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", rows.map((cells, index) =>
      h("tr", key ? { tabindex: -1, "data-key": `${key} row ${index}` } : {}, cells.map(cell))))));
}

const painted = new WeakMap();
const keyed = (region) => [...region.querySelectorAll("[data-key]")];
let awaited = null;

/** Rebuilds a region if what it shows has changed. Focus, folds and scrolling stay with their `data-key`. */
export function paint(region, inputs, build) {
  const last = painted.get(region);
  if (last?.length === inputs.length && last.every((input, index) => input === inputs[index])) return;
  painted.set(region, inputs);
  const focused = region.contains(document.activeElement) && document.activeElement;
  const before = new Map(keyed(region).map((old) => [old.dataset.key, { open: old.open, top: old.scrollTop }]));
  region.replaceChildren(...present(build()));
  const after = new Map(keyed(region).map((element) => [element.dataset.key, element]));
  for (const [key, element] of after) {
    const { open, top } = before.get(key) ?? {};
    if (open) element.open = true;
    if (top) element.scrollTop = top;
  }
  if (!focused) return;
  (after.get(awaited) ?? after.get(focused.dataset.key))?.focus({ preventScroll: true });
  if (after.has(awaited)) awaited = null;
  if (!region.contains(document.activeElement)) { // it has gone, or is disabled: Tab goes on from here
    region.tabIndex = -1;
    region.focus({ preventScroll: true });
  }
}

export const focusKey = (key) => keyed(document).find((element) => element.dataset.key === key)?.focus();

/** For what is yet to be painted, in the region that has the focus. */
export const focusOnceThere = (key) => { awaited = key; };

export const fold = (key, title, ...content) =>
  h("details", { "data-key": key }, h("summary", { "data-key": `${key} title` }, title), content);

/** A list whose items beyond the first few are folded away. */
export const foldedList = (key, items, first, item) => [
  h("ul.plain", items.slice(0, first).map(item)),
  items.length > first &&
    fold(key, `${(items.length - first).toLocaleString("en")} more`, h("ul.plain", items.slice(first).map(item))),
];

/** The second click of a double click lands on whatever the first has put there. */
export const once = (act) => (event) => event.detail > 1 || act(event);
