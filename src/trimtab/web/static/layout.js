// Where each workload is now and after a plan, in percent of its node.

export const movesOf = (offer) => offer?.plan.waves.flat() ?? [];

function side(node, workloads, resource) {
  const share = (size) => (size === null ? null : (100 * size) / node.capacity[resource]);
  const overhead = node.capacity[resource] ? share(node.overhead[resource]) : null;
  // Those that move come last, where the bar grows or shrinks.
  const parts = workloads.map((one) => ({ ...one, share: node.capacity[resource] ? share(one.amounts[resource]) : null }))
    .sort((a, b) => Boolean(a.target) - Boolean(b.target) || b.share - a.share);
  const isKnown = overhead !== null && !["offline", "sleeping"].includes(node.state) && parts.every((part) => part.share !== null);
  return { parts, overhead, load: isKnown ? parts.reduce((sum, part) => sum + part.share, overhead) : null };
}

export function layOut(cluster, offer, resource) {
  const targets = new Map(movesOf(offer).map((move) => [move.workload, move.to]));
  const homes = new Map(cluster.nodes.map((node) => [node.name, { now: [], after: [] }]));
  for (const workload of cluster.workloads) {
    const planned = targets.get(workload.id) ?? workload.moving_to;
    const target = planned !== workload.node && homes.has(planned) ? planned : null;
    homes.get(workload.node).now.push({ ...workload, target });
    if (planned !== "") homes.get(target ?? workload.node).after.push({ ...workload, target });
  }
  const rows = cluster.nodes.map((node) => {
    const { now, after } = homes.get(node.name);
    return {
      node, now: side(node, now, resource), after: side(node, after, resource),
      changes: now.length !== after.length || [...now, ...after].some((one) => one.target),
      toDrain: Boolean(offer?.plan.goal.drain.includes(node.name)),
    };
  });
  const highest = Math.max(0, ...rows.flatMap((row) => [row.now.load, row.after.load]));
  const top = Math.max(100, Math.ceil(highest / 20) * 20);
  return { rows, top, resource, changes: rows.some((row) => row.changes) };
}

/** The rows that count towards spread. */
export const compared = (rows, when) => rows.filter((row) =>
  row.node.state === "online" && row.node.measured && row[when].load !== null && !(when === "after" && row.toDrain));

export function spread(rows, when) {
  const loads = compared(rows, when).map((row) => row[when].load);
  const isPartial = rows.some((row) => row.node.state === "online" && !row.node.measured);
  return loads.length > (isPartial ? 1 : 0) ? Math.max(...loads) - Math.min(...loads) : null;
}
