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

export const link = (text, key, onclick) => h("button.link", { "data-key": key, onclick }, text);

export const table = (titles, rows) =>
  h("div.wide", h("table",
    h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h(cell?.length < SHORT && !Array.isArray(cell) ? "td.short" : "td", cell)))))));

const painted = new WeakMap();

/** Rebuilds a region if what it shows has changed. Focus, folds and scrolling stay with their `data-key`. */
export function paint(region, inputs, build) {
  const last = painted.get(region);
  if (last?.length === inputs.length && last.every((input, index) => input === inputs[index])) return;
  painted.set(region, inputs);
  const keyed = () => [...region.querySelectorAll("[data-key]")];
  const before = new Map(keyed().map((old) =>
    [old.dataset.key, { open: old.open, top: old.scrollTop, focused: old === document.activeElement }]));
  region.replaceChildren(...present(build()));
  for (const element of keyed()) {
    const { open, top, focused } = before.get(element.dataset.key) ?? {};
    if (open) element.open = true;
    if (top) element.scrollTop = top;
    if (focused) element.focus({ preventScroll: true });
  }
}

export const focusKey = (key) =>
  [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key)?.focus();

export const fold = (key, title, ...content) =>
  h("details", { "data-key": key }, h("summary", { "data-key": `${key} title` }, title), content);
