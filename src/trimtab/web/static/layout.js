// Where each workload is now and after a plan, in percent of its node.

export const movesOf = (offer) => offer?.plan.waves.flat() ?? [];

function side(node, workloads, resource) {
  const share = (size) => (size === null || !node.capacity[resource] ? null : (100 * size) / node.capacity[resource]);
  const overhead = share(node.overhead[resource]);
  // Those that move come last, where the bar grows or shrinks.
  const parts = workloads.map((one) => ({ ...one, share: share(one.size) }))
    .sort((a, b) => (a.target !== null) - (b.target !== null) || b.share - a.share);
  const isKnown = overhead !== null && !["down", "sleeping"].includes(node.condition) && parts.every((part) => part.share !== null);
  return { parts, overhead, load: isKnown ? parts.reduce((sum, part) => sum + part.share, overhead) : null };
}

/** A workload's `target` is null if it stays, and empty if it is evicted with no planned node. */
export function layOut(cluster, offer, resource) {
  const targets = new Map(movesOf(offer).map((move) => [move.workload, move.to]));
  const homes = new Map(cluster.nodes.map((node) => [node.name, { now: [], after: [] }]));
  const hosted = new Map(cluster.inner?.nodes.map((node) => [node.guest, node.name]));
  for (const workload of cluster.workloads) {
    const planned = targets.get(workload.id) ?? workload.moving_to, size = workload.amounts[resource];
    const target = planned === "" || (planned !== workload.node && homes.has(planned)) ? planned : null;
    const part = { ...workload, target, size, hosts: hosted.get(workload.id) };
    homes.get(workload.node).now.push(part);
    if (target === null) homes.get(workload.node).after.push(part);
    else if (target) homes.get(target).after.push({ ...part, size: size === null ? null : size + (workload.growth?.[resource] ?? 0) });
  }
  const rows = cluster.nodes.map((node) => {
    const { now, after } = homes.get(node.name), moving = (parts) => parts.filter((one) => one.target !== null).length;
    return {
      node, now: side(node, now, resource), after: side(node, after, resource),
      leaving: moving(now), arriving: moving(after), changes: moving(now) + moving(after) > 0,
      toDrain: Boolean(offer?.plan.goal.drain.includes(node.name)),
    };
  });
  const highest = Math.max(0, ...rows.flatMap((row) => [row.now.load, row.after.load]));
  const top = Math.max(100, Math.ceil(highest / 20) * 20);
  return { rows, top, resource, cluster, changes: rows.some((row) => row.changes) };
}

/** The nodes that are not left alone and whose load is known, fullest first. */
export const fullestFirst = (rows, when) => rows
  .filter((row) => row.node.state !== "offline" && row.node.measured && row[when].load !== null)
  .sort((a, b) => b[when].load - a[when].load);

export function spread(rows, when) {
  const counts = ({ node, toDrain }) => node.state === "online" && !node.avoided && !(when === "after" && toDrain);
  const loads = fullestFirst(rows, when).filter(counts).map((row) => row[when].load);
  const isPartial = rows.some((row) => row.node.state === "online" && !row.node.measured);
  return loads.length > (isPartial ? 1 : 0) ? loads[0] - loads.at(-1) : null;
}
