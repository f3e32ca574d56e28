// Where answers come from: the JSON API, or the report that this page is.
"use strict";

const REPORT = JSON.parse(document.getElementById("answers")?.textContent ?? "null");

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const monitorPath = (name) => `monitors/${encodeURIComponent(name)}`;

async function request(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const token = sessionStorage.getItem("token");
  const headers = { "X-Requested-With": "whydrift", ...options.headers };
  if (token) headers.Authorization = `Bearer ${token}`;
  let response;
  try {
    response = await fetch(`api/v1/${path}?${new URLSearchParams(given)}`, { ...options, headers });
  } catch {
    throw new Refusal(0, "whydrift does not answer.");
  }
  if (response.ok) return response.json();
  // A proxy, or the server's own limit on size, refuses in plain text.
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, error);
}

async function get(path, query = {}) {
  if (!REPORT) return request(path, query, { signal: AbortSignal.timeout(20000) });
  const found = REPORT.find((answer) => answer.path === path &&
    answer.incident == query.incident && answer.name == query.name);
  if (!found) throw new Refusal(404, "This report does not hold that view.");
  return found.body;
}

function post(path, query, body) {
  if (body instanceof Blob) return request(path, query, { method: "POST", body });
  const headers = { "Content-Type": "application/json" };
  return request(path, query, { method: "POST", headers, body: JSON.stringify(body ?? {}) });
}
