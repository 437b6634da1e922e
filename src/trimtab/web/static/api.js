// Requests to the daemon. The token stays in this tab.

const TIMEOUT = 20_000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

async function request(method, path) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get().replace(/[^!-~]/g, "")}` } : {};
  let response;
  try {
    response = await fetch(`api/v1/${path}`, { method, headers, signal: AbortSignal.timeout(TIMEOUT) });
  } catch {
    throw new Refusal(0, "The daemon does not answer.");
  }
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Refusal(response.status, body?.detail ?? `HTTP ${response.status}`);
  return body;
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return request("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path);
}

export const post = (...parts) => request("POST", parts.map(encodeURIComponent).join("/"));
