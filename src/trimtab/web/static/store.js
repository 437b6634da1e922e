// What the page knows, and how it keeps that fresh. A value is replaced only if it differs.

import { get } from "./api.js";
import { measured, setClock, setForecasts } from "./format.js";

export const store = {
  status: null, cluster: null, plans: [], load: null, history: null, failover: null, scaling: null,
  lost: null, // the Refusal of the last request for the status
  failures: "", // of the other requests
  resource: null, search: "", page: 0, charted: null, historyLimit: 10, unfolded: null,
};

export const changes = new EventTarget();

export function update(values) {
  Object.assign(store, values);
  changes.dispatchEvent(new Event("change"));
}

export const mayChange = () => Boolean(store.status?.may_change && !store.lost);

export function resource() {
  const { resources, balanced } = store.cluster;
  return [store.resource, ...balanced.map(measured), ...resources].find((name) => resources.includes(name));
}

/** Other plans move disks, or the pods of a cluster inside the guests. */
export const isOfNodes = (offer) => ["workloads", "drain", "return"].includes(offer.subject);

/** The plan whose outcome the nodes show: one that runs, else one that was asked for, else the cycle's. */
export function drawnPlan() {
  const plans = store.plans.filter((one) => isOfNodes(one) && (one.moves || one.subject === "drain"));
  return plans.find((one) => one.state === "running") ?? plans.find((one) => one.subject !== "workloads") ?? plans[0];
}

const versions = new Map(), texts = new Map(), pending = new Map(), failures = new Map();

/** One request at a time for each part, so that a slow one holds up no other and none arrives out of order. */
function part(name, version, fetchIt) {
  const wanted = JSON.stringify(version);
  if (versions.get(name) === wanted || pending.has(name)) return pending.get(name);
  const work = fetchIt().then((value) => {
    const text = JSON.stringify(value);
    if (texts.get(name) !== text) store[name] = value;
    versions.set(name, wanted);
    texts.set(name, text);
    failures.delete(name);
  }, (error) => {
    if (error.status !== 404) failures.set(name, `${name}: ${error.message}`); // a plan may just have gone
  }).finally(() => {
    pending.delete(name);
    update({ failures: [...failures.values()].join("; ") });
  });
  pending.set(name, work);
  return work;
}

let last = Promise.resolve();

/** One after the other, so that a slow answer never replaces a newer one. */
export const refresh = () => (last = last.then(fetchAll, fetchAll));

async function fetchAll() {
  let status;
  try {
    status = await get("status");
  } catch (lost) {
    return update({ lost });
  }
  setClock(status.time);
  const moves = [status.moves_ended, status.moving.map((one) => one.move.workload)];
  const seen = [status.looked_at, ...moves], ifSeen = (fetchIt) => async () => (status.looked_at ? fetchIt() : null);
  part("history", [seen, status.verdict_at, store.historyLimit], () => get("history", { limit: store.historyLimit }));
  if (status.scaling) part("scaling", Math.floor(status.time / 3), () => get("scaling"));
  await Promise.all([
    part("plans", status.plans, () => Promise.all(status.plans.map(({ id }) => get(`plans/${id}`)))),
    part("cluster", [seen, status.plans.map(({ id }) => id)], ifSeen(async () => {
      const cluster = await get("cluster");
      setForecasts(cluster.forecasts);
      return cluster;
    })),
  ]);
  part("failover", seen, ifSeen(() => get("failover")));
  refreshLoad(status);
  update({ status, lost: null });
}

export function refreshLoad(status = store.status) {
  if (!store.cluster || !resource()) return;
  const node = store.cluster.nodes.find((one) => one.name === store.charted)?.name;
  const query = { resource: measured(resource()), node };
  part("load", [status.looked_at, query], async () => ({ ...query, ...(await get("load", query)) }));
}
