// The tests' view of the running Worker: plain HTTP, as any user has, and Docker for what only the platform can do.
import { randomBytes } from "node:crypto";
import { request } from "node:http";
import { test as base, expect, inject } from "vitest";
import { docker, sandboxContainers } from "../docker.ts";
import { API_KEY } from "../wrangler.ts";

export { docker };

export const origin = inject("origin");
export const site = inject("site");
export const auth = { authorization: `Bearer ${API_KEY}` };
export const unique = (prefix = "t") => `${prefix}-${randomBytes(4).toString("hex")}`;

/** A plain object goes as JSON. */
export function send(method, path, body, { headers, ...init } = {}) {
  const isJson = body?.constructor === Object;
  return fetch(`${origin}/v1${path}`, {
    method,
    headers: { ...auth, ...headers },
    body: isJson ? JSON.stringify(body) : body,
    duplex: "half",
    ...init,
  });
}

/** The reply's JSON or text. A failure throws, with the status and the error's fields. */
export async function call(method, path, body, init) {
  const response = await send(method, path, body, init);
  const reply = await (response.headers.get("content-type")?.includes("json") ? response.json() : response.text());
  if (response.ok) return reply;
  throw Object.assign(new Error(reply.error?.message ?? reply), { status: response.status }, reply.error);
}

export function eventsIn(text) {
  return text.split("\n\n").flatMap((frame) => (frame.startsWith("data: ") ? [JSON.parse(frame.slice(6))] : []));
}

export class Box {
  constructor(id = unique()) {
    this.id = id;
    this.path = `/sandboxes/${id}`;
  }

  send = (method, path, ...rest) => send(method, this.path + path, ...rest);
  call = (method, path, ...rest) => call(method, this.path + path, ...rest);
  get = (path = "") => this.call("GET", path);
  post = (path, body) => this.call("POST", path, body);
  patch = (settings) => this.call("PATCH", "", settings);
  destroy = () => this.send("DELETE", "");
  exec = (command, more) => this.post("/exec", { command, ...more });
  read = (path, more) => this.get(`/files?${new URLSearchParams({ path, ...more })}`);
  write = (path, body) => this.call("PUT", `/files?${new URLSearchParams({ path })}`, body);
  state = async () => (await this.get()).state;
  status = async () => (await this.send("GET", "")).status;
  events = async () => (await this.get("/events")).events;
  eventTypes = async () => (await this.events()).map(({ type }) => type);
  stream = (command, more) =>
    this.send("POST", "/exec", { command, ...more }, { headers: { accept: "text/event-stream" } });

  /** The output of a command that must succeed. */
  async sh(command, more) {
    const result = await this.exec(command, more);
    expect(result, `${command}\n${result.stderr}`).toMatchObject({ exitCode: 0 });
    return result.stdout;
  }

  /** Starts a server, waits for its port, and gives its preview URL. */
  async serve(command, port, more) {
    const { id } = await this.post("/processes", { command, ...more });
    await this.post(`/processes/${id}/wait`, { port: { port, mode: "tcp" }, timeoutMs: 60_000 });
    return (await this.post("/ports", { port })).url;
  }

  /** A listing of all that a save promises to keep, by tools that share no code with Sandloft. A restore in place gives new times. */
  fingerprint({ root = "/workspace", times = true } = {}) {
    const all =
      "find . -type d -printf '%p d %m %U:%G %T@\\n' -o -type f,l -printf '%p %y %m %U:%G %T@ %n %s %l\\n' | LC_ALL=C sort";
    const list = times ? all : all.replaceAll(" %T@", "");
    return this.sh(`cd ${root}; ${list}; find . -type f -print0 | LC_ALL=C sort -z | xargs -0r cksum`);
  }

  /** Calls a method of worker/tapped.ts. */
  async tap(method, ...args) {
    const response = await fetch(`${origin}/tap/${this.id}/${method}`, { method: "POST", body: JSON.stringify(args) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  reset = () => expect(this.tap("reset")).rejects.toThrow("reset the object");
  /** Changes the state of saves in the stored record. */
  async editSaves(change) {
    const { saves } = await this.tap("record");
    await expect(this.tap("record", { saves: { ...saves, ...change(saves) } })).rejects.toThrow("reset the object");
  }

  reached = () => until(() => this.tap("held"));

  /** The IDs of its running containers. */
  async containers() {
    return (await sandboxContainers()).flatMap(({ id, sandbox }) => (sandbox === this.id ? [id] : []));
  }

  async kill() {
    await docker("kill", ...(await this.containers()));
  }

  async expectNothingLeft() {
    expect(await this.status()).toBe(404);
    await until(async () => (await this.tap("storage")).tables.length === 0);
    expect(await this.tap("storage")).toEqual({ tables: [], keys: [], alarm: null });
    expect(await this.containers()).toEqual([]);
  }

  async expectSoundStore() {
    expect(await this.post("/verify")).toMatchObject({ ok: true, problems: [] });
  }
}

export async function until(condition, ms = 40_000) {
  for (
    const giveUpAt = Date.now() + ms;
    !(await condition());
    await new Promise((resolve) => setTimeout(resolve, 100))
  ) {
    if (Date.now() > giveUpAt) throw new Error(`Still not true: ${condition}`);
  }
}

/** `named` gives a sandbox that does not exist yet, and `create` one that does. Both are destroyed afterwards. */
export const test = base.extend({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern.
  named: async ({}, use) => {
    const boxes = [];
    await use((id) => {
      boxes.push(new Box(id));
      return boxes.at(-1);
    });
    await Promise.all(boxes.map((box) => box.destroy()));
  },
  create: ({ named }, use) =>
    use(async (settings) => {
      const box = named();
      await call("POST", "/sandboxes", { id: box.id, ...settings });
      return box;
    }),
});

/** A request to a preview URL, with the body as it was sent. Node cannot resolve *.localhost. */
export function visit(url, { body, ...options } = {}) {
  const { host, pathname, search } = new URL(url);
  return new Promise((resolve, reject) => {
    request(origin + pathname + search, { ...options, headers: { host, ...options.headers } }, async (response) => {
      const bytes = Buffer.concat((await response.toArray().catch(reject)) ?? []);
      resolve({ status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() });
    })
      .on("error", reject)
      .end(body);
  });
}
