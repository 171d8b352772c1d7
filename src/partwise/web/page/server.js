// Requests. This file's own address begins with the token, and so do theirs.

const BASE = new URL("..", import.meta.url);
const GONE = "The server has stopped or restarted. Accepted labels are saved; open its new link to go on.";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.refused = status === 400;
    this.conflict = status === 409;
  }
}

export const get = async (path) => (await request(path)).json();

export async function post(path, content = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(content) })).json();
}

export const bitmap = async (path) => createImageBitmap(await (await request(path)).blob());

async function request(path, options) {
  const response = await fetch(new URL(path, BASE), options).catch(() => null);
  if (!response || response.status === 403) throw new Refusal(GONE);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(error ?? "The server failed; see its terminal.", response.status);
}
