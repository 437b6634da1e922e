// Gives orders, and tells what came of each.

import { get, post } from "./api.js";
import { byId, focusKey, h, once } from "./dom.js";
import { choose, mayChange, refresh, store } from "./store.js";

const SHOWN_FOR = 8000, MOST_MISSES = 20;

function notice(text) {
  const words = h("span", text), element = h("div.notice", words);
  element.append(h("button.link", { "aria-label": "Dismiss", onclick: () => element.remove() }, "×"));
  for (const old of document.querySelectorAll(".notice.good")) old.remove();
  byId("notices").append(element);
  return (outcome, tone) => {
    if (words.textContent !== outcome) words.textContent = outcome;
    if (!tone) return;
    element.classList.add(tone);
    byId("notices").append(element);
    if (tone === "good") setTimeout(() => element.remove(), SHOWN_FOR); // bad news stays
  };
}

export async function order(title, ...path) {
  const tell = notice(`${title}: sent`);
  try {
    let given = await post(...path);
    for (let round = 0, misses = 0; ["waiting", "running"].includes(given.state); round++) {
      if (round > 5) tell(`${title}: ${given.state === "waiting" ? "waits for the daemon" : "under way"}`);
      await new Promise((resolve) => setTimeout(resolve, round < 10 ? 200 : 1000));
      given = await get(`orders/${given.id}`).catch((error) => {
        if (error.status || ++misses > MOST_MISSES) throw error;
        return given;
      });
    }
    await refresh();
    tell(`${title}: ${given.verdict}`, given.state === "done" ? "good" : "bad");
    const made = store.plans.find((one) => one.id === given.plan);
    if (!made) return;
    choose(made.subject);
    focusKey("plan title");
  } catch (error) {
    tell(`${title}: ${error.message}${error.status ? "" : " It may still take effect."}`, "bad");
  }
}

/** Absent on a read-only page, and while the daemon does not answer. */
export function action(text, key, onclick, { tone = "", barred = null, hint = null } = {}) {
  return mayChange() && h(`button.${tone}`, { "data-key": key, onclick: once(onclick), disabled: !!barred, title: barred ?? hint }, text);
}
