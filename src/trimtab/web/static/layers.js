// Both layers at once: each host, its guests that are Kubernetes nodes, and their pods.

import { showNode, workloadLink } from "./dialogs.js";
import { badge, fold, h, link } from "./dom.js";
import { FULL, condition, counted, percent, resourceName } from "./format.js";
import { movesOf } from "./layout.js";
import { layerOf, resource } from "./store.js";

const MOST_PODS = 60, MOST_HOSTS = 12; // of a node, drawn as dots; shown unfolded

function innerNode(node, guest, pods, name, targets) {
  const load = node.condition === "down" ? null : node.load[name], target = guest && targets.workloads.get(guest.id);
  const leaving = pods.filter((pod) => targets.inner.has(pod.id)).length;
  const dot = (pod) => h(targets.inner.has(pod.id) ? "i.swatch.leaves" : "i.swatch.stays", { title: pod.id });
  return h("li.guest",
    h("div.row", link(node.name, `inner ${node.name}`, () => showNode(node.name, "inner")),
      node.roles.includes("control-plane") && badge("control plane"), node.condition !== "online" && condition(node)),
    guest && h("div.quiet.small", "in ", workloadLink(guest.id, guest.name, "inner guest", "workloads"), " ",
      !guest.running && badge("stopped", "warn"), target && target !== guest.node && badge(`migrates to ${target}`, "warn")),
    h("div.pods", { "aria-hidden": "true" }, pods.slice(0, MOST_PODS).map(dot)),
    h("div.small", counted(pods.length, "pod"), leaving > 0 && `, ${leaving} to evict`,
      typeof load === "number" && h(load >= FULL ? "span.bad" : "span.quiet", ` · ${resourceName(name)} ${percent(load)}`)));
}

export function layersPanel(cluster, offer) {
  const title = h("h2", "Kubernetes on the hosts"), { inner } = cluster;
  if (!inner) return [title, h("p.bad", `Kubernetes cannot be read: ${cluster.inner_unread}`)];
  const guests = new Map(cluster.workloads.map((one) => [one.id, one])), pods = Map.groupBy(inner.workloads, (pod) => pod.node);
  const byHost = Map.groupBy(inner.nodes, (node) => guests.get(node.guest)?.node);
  const targets = { workloads: new Map(), inner: new Map() };
  if (offer) targets[layerOf(offer.subject)] = new Map(movesOf(offer).map((move) => [move.workload, move.to]));
  const row = (head, nodes) => h("li.node", h("div.name", head), h("ul.guests", nodes.map((node) =>
    innerNode(node, guests.get(node.guest), pods.get(node.name) ?? [], resource(inner), targets))));
  const hosts = cluster.nodes.filter((host) => byHost.has(host.name))
    .sort((a, b) => (a.condition === "online") - (b.condition === "online"));
  const rows = hosts.map((host) => row(
    [link(host.name, `host ${host.name}`, () => showNode(host.name, "workloads")), host.condition !== "online" && condition(host)],
    byHost.get(host.name)));
  if (byHost.has(undefined)) rows.push(row(h("span.quiet", "In no known guest"), byHost.get(undefined)));
  return [
    h("div.row.head", title, h("span.quiet", `${counted(inner.nodes.length, "node")} on ${counted(hosts.length, "host")}, ` +
      `with ${counted(inner.workloads.length, "pod")}`)),
    h("ul", rows.slice(0, MOST_HOSTS)),
    rows.length > MOST_HOSTS && fold("more hosts", `${rows.length - MOST_HOSTS} more`, h("ul", rows.slice(MOST_HOSTS))),
  ];
}
