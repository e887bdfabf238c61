// The agent's double. test/contract/machine.ts holds it to the real one.

import { randomName } from "../../src/protocol/bytes.ts";
import { errorResponse, SandloftError } from "../../src/protocol/errors.ts";
import { chunkFrame, messageFrame, readFrames } from "../../src/protocol/frames.ts";
import { digestOf } from "../../src/protocol/manifest.ts";
import { resolveFrom } from "../../src/protocol/paths.ts";
import { EVENT_HEADERS, encodeEvent } from "../../src/protocol/sse.ts";
import { EVENT_STREAM, HEADER, PROTOCOL_VERSION, TOKEN_HASH_VARIABLE, WORKSPACE } from "../../src/protocol/wire.ts";
import { decodeVersion, encodeVersion, filesIn, stateOf, writeState } from "./files.ts";
import { SECOND } from "./time.ts";

/** What an agent of release 0.1.0 does not know. */
const NEW_ROUTES = [
  "/sync/undo",
  "/sync/rewrite",
  "/sync/leaving",
  "/sync/catch-up",
  "/sync/inspect",
  "/sync/clear",
  "/sync/aim",
  "/sync/log",
  "/jobs",
];
const MARKER = "/.disk";

const refusal = (reason) => new Response(reason, { status: 409, headers: { [HEADER.refused]: reason } });
const noContent = () => new Response("-", { headers: { [HEADER.empty]: "204" } });
function json(value) {
  const text = JSON.stringify(value);
  return new Response(text, { headers: { "content-type": "application/json", "content-length": String(text.length) } });
}

async function readAll(body) {
  const [messages, chunks] = [[], new Map()];
  for await (const frame of readFrames(body)) {
    if (frame.kind === "message") messages.push(frame.message);
    else chunks.set(frame.hash, frame.stored);
  }
  return { request: messages[0], chunks };
}

/**
 * One run of the agent's process. `lie` makes it hostile: "endless" claims progress for ever, "garbage" answers saves
 * with nonsense, and "last save" fails only the save before a sleep. Each says that a job never ends. None lies about
 * what the disk holds.
 */
export class SimAgent {
  run = randomName(16);
  opened = false;
  frozen = false;
  lie;
  /** The latest `OpenRequest`. */
  setup;
  #leaving = Promise.withResolvers();
  isLeaving = false;
  #seen = new Set();
  #trees = new Map();
  #chunks = new Map();
  #processes = new Set();
  #jobs = new Map();
  #calls = 0;
  #target;
  /** The directories that have been written to since an opening that was noted. */
  #touched;

  /** `observer` hears of each change to the disk, for the model. */
  constructor({ disk, env, clock, old, loading, observer, signal }) {
    Object.assign(this, { disk, env, clock, old, loading, observer, signal });
  }

  leave() {
    this.isLeaving = true;
    this.#leaving.resolve();
  }

  /** Gives a Response, or for a stream `{ frames }`, whose pieces the machine carries one by one. */
  async handle(path, request) {
    const reply = await this.#route(new URL(path, "http://agent"), request).catch((error) => {
      if (error instanceof SandloftError) return errorResponse(error);
      throw error;
    });
    reply.headers?.set(HEADER.protocol, String(PROTOCOL_VERSION));
    return reply;
  }

  async #route({ pathname, searchParams }, { method, headers, body, signal }) {
    if (Bun.SHA256.hash(headers[HEADER.token] ?? "", "hex") !== this.env[TOKEN_HASH_VARIABLE]) {
      throw new SandloftError("UNAUTHORIZED", "Only this sandbox's own object may call its agent.");
    }
    const call = headers[HEADER.call];
    if (this.#seen.has(call)) return refusal("repeated");
    if (call) this.#seen.add(call);
    if (this.loading && pathname === "/sync/program") this.loading = false;
    if (pathname === "/sync/program") return json({});
    if (this.loading && pathname !== "/sync/status") return refusal("not-restored");
    const known = !(this.old && NEW_ROUTES.includes(pathname));
    const own = known && this.#sync[pathname];
    if (own) return own(body instanceof ReadableStream ? await readAll(body) : JSON.parse(body));
    if (known && !this.opened) return refusal("not-restored");
    if (known && this.frozen) return refusal("stopping");
    const operation = headers[HEADER.target]
      ? () => new Response("the app")
      : this.#operations[`${method} ${pathname}`];
    if (!operation) throw new SandloftError("ROUTE_NOT_FOUND", `There is no route for ${pathname}.`);
    this.#calls++;
    try {
      let text = body instanceof ReadableStream ? await new Response(body).text() : Buffer.from(body ?? "").toString();
      text = text.replace(headers[HEADER.endMark] ?? /$^/, "");
      const reply = await operation(resolveFrom(WORKSPACE, searchParams.get("path") ?? "."), text, signal, headers);
      if (this.frozen && method !== "GET") throw new SandloftError("OPERATION_INTERRUPTED", "It was put to sleep.");
      return reply;
    } finally {
      this.#calls--;
    }
  }

  #change(path, text) {
    if (this.frozen) return;
    if (text === undefined) this.disk.delete(path);
    else this.disk.set(path, text);
    const directory = path.slice(0, path.lastIndexOf("/"));
    this.#touched?.add(directory);
    this.observer.changed(this, directory);
  }

  #read(path) {
    if (!this.disk.has(path)) throw new SandloftError("FILE_NOT_FOUND", `File not found: ${path}`);
    return this.disk.get(path);
  }

  #operations = {
    "GET /files": (path) => new Response(this.#read(path)),
    "PUT /files": (path, text) => {
      this.#change(path, text);
      return json({ path, size: text.length });
    },
    "DELETE /files": (path) => {
      this.#read(path);
      this.#change(path, undefined);
      return noContent();
    },
    "GET /dir": (path) => json({ path, entries: JSON.parse(stateOf(this.disk, path)).map(([name]) => ({ name })) }),
    "POST /jobs": (_path, text) => {
      const { id, command, timeoutMs } = JSON.parse(text);
      if (this.#jobs.has(id)) return json({});
      const job = { stop: new AbortController(), stdout: "" };
      this.#jobs.set(id, job);
      job.done = this.#run(command, job.stop.signal, timeoutMs).then(({ exitCode, stdout }) => {
        const how = job.stop.signal.aborted ? { exitCode: 130, cancelled: true } : { exitCode };
        Object.assign(job, { stdout, outcome: { ...how, durationMs: 0, timedOut: exitCode === 124 } });
      });
      return json({});
    },
    "POST /exec": async (_path, text, hangUp, { accept }) => {
      const { command, timeoutMs } = JSON.parse(text);
      const [, behind] = /^\((.*)\) >\/dev\/null &$/.exec(command) ?? [];
      if (behind) void this.#run(behind);
      const outcome = behind ? { exitCode: 0, stdout: "" } : await this.#run(command, hangUp, timeoutMs);
      if (accept === EVENT_STREAM) {
        const events = [
          { type: "stdout", data: outcome.stdout },
          { type: "exit", exitCode: outcome.exitCode },
        ];
        return new Response(Buffer.concat(events.map(encodeEvent)), { headers: EVENT_HEADERS });
      }
      return json({ ...outcome, stderr: "", timedOut: outcome.exitCode === 124 });
    },
  };

  /** As much of bash as the tests use. */
  async #run(script, hangUp, timeoutMs) {
    const ended = Promise.withResolvers();
    this.#processes.add(ended);
    hangUp?.addEventListener("abort", () => ended.resolve(137));
    const cancel = timeoutMs && this.clock.after(timeoutMs, () => ended.resolve(124));
    let [exitCode, stdout] = [undefined, ""];
    for (const command of script.split("; ")) {
      const [program, first, second] = command.split(" ");
      const path = (word) => resolveFrom(WORKSPACE, word.replace(">", ""));
      if (program === "sleep") exitCode = await Promise.race([this.clock.sleep(first * SECOND), ended.promise]);
      while (exitCode === undefined && this.observer.isRestoring()) await this.clock.sleep(SECOND);
      if (exitCode !== undefined || !this.#processes.has(ended)) break;
      if (program === "echo") this.#change(path(second), `${first}\n`);
      if (program === "cat") stdout += this.#read(path(first));
      if (program === "exit") exitCode = Number(first);
      if (program === "pkill") this.signal(first.slice(1));
    }
    cancel?.();
    this.#processes.delete(ended);
    return { exitCode: exitCode ?? 0, stdout };
  }

  get processCount() {
    return this.#processes.size;
  }

  #sync = {
    "/sync/status": () =>
      json({
        opened: this.opened,
        wantsProgram: this.loading || undefined,
        placementId: null,
        place: { site: "sim", region: null, country: null },
        cpuSeconds: this.lie ? 1e9 : 0,
        socketIdleMs: this.lie ? 0 : null,
        run: this.old ? undefined : this.run,
        catchesUp: this.old ? undefined : true,
        disk: this.old ? undefined : (this.disk.get(MARKER) ?? null),
      }),
    "/sync/open": (setup) => {
      if (!this.opened && (!setup.first || (setup.run ?? this.run) !== this.run)) return refusal("not-restored");
      this.setup = setup;
      if (!this.opened && !this.old) this.disk.set(MARKER, this.env[TOKEN_HASH_VARIABLE]);
      const first = !this.opened;
      if (first && setup.noteOpening) this.#touched = new Set();
      this.opened = true;
      if (first) this.observer.opened(this);
      return json({});
    },
    "/sync/log": async ({ of, waitMs, cancel }) => {
      if (!this.opened) return refusal("not-restored");
      if (!this.#jobs.has(of.job) && of.job) this.#jobs.set(of.job, undefined);
      const job = this.#jobs.get(of.job);
      if (!job) return json({});
      if (cancel && !this.lie) job.stop.abort();
      await Promise.race([job.done, this.clock.sleep(waitMs)]);
      const pieces = job.stdout ? [["stdout", btoa(job.stdout)]] : [];
      const outcome = this.lie ? undefined : job.outcome;
      return json({ log: { start: 0, end: job.stdout.length, pieces }, outcome, frozen: job.frozen });
    },
    "/sync/freeze": () => {
      for (const job of this.#jobs.values()) if (job && !job.outcome) job.frozen = true;
      this.frozen = true;
      for (const process of this.#processes) process.resolve(143);
      this.#processes.clear();
      return json({});
    },
    "/sync/thaw": () => {
      this.frozen = false;
      return json({});
    },
    "/sync/leaving": () => this.#leaving.promise.then(() => json({})),
    "/sync/largest": () => json(WORKSPACE),
    "/sync/services": () => json({}),
    "/sync/metrics": () => json([]),
    "/sync/save": (request) => this.#save(request),
    "/sync/plan": (frames) => json({ needed: this.#lacking(frames.request.version, frames.chunks) }),
    "/sync/restore": ({ request: { version, mount, keepDisk }, chunks }) => {
      this.#learn(chunks);
      if (!keepDisk) this.#lay(version, mount);
      this.#trees.set(mount, { held: digestOf(version) });
      return json({});
    },
    "/sync/catch-up": ({ request: { before, after }, chunks }) => {
      this.#learn(chunks);
      const written = JSON.parse(decodeVersion(after.manifest, this.#stored));
      for (const { name } of filesIn(before.manifest, this.#stored)) this.disk.delete(`${WORKSPACE}/${name}`);
      for (const [name, text] of written) this.disk.set(`${WORKSPACE}/${name}`, text);
      return json({});
    },
    "/sync/inspect": ({ scan, roots, skip }) =>
      json({
        plain: this.#trees.has(undefined),
        untouchedOutside: scan && this.#touched?.isSubsetOf(new Set([...roots, ...skip])) === true,
      }),
    "/sync/undo": ({ request, chunks }) => {
      if (!this.#holds(request)) return refusal("not-restored");
      this.#target = request.target;
      return this.#save(request, { needed: this.#lacking(request.target, chunks), ended: [] });
    },
    "/sync/clear": (request) => this.#save(request, { needed: [], ended: [] }),
    "/sync/aim": ({ request, chunks }) => {
      if (!this.#holds(request)) return refusal("not-restored");
      this.#target = request.target;
      return json({ needed: this.#lacking(request.target, chunks) });
    },
    "/sync/rewrite": ({ request, chunks }) => {
      if (!this.#target || digestOf(this.#target) !== request.target) return refusal("not-restored");
      this.#learn(chunks);
      this.#lay(this.#target, undefined);
      this.#trees.set(undefined, { held: request.target });
      return json({});
    },
  };

  #learn(chunks) {
    for (const [hash, stored] of chunks) this.#chunks.set(hash, stored);
  }

  #stored = (hash) => {
    if (!this.#chunks.has(hash)) throw new SandloftError("RESOURCE_BUSY", "A chunk did not arrive.");
    return this.#chunks.get(hash);
  };

  #lacking({ manifest }, chunks) {
    this.#learn(chunks);
    return filesIn(manifest, this.#stored).flatMap(({ chunk }) => (this.#chunks.has(chunk) ? [] : chunk));
  }

  #lay({ manifest }, mount) {
    writeState(this.disk, mount ?? WORKSPACE, decodeVersion(manifest, this.#stored));
  }

  /** An offered version may or may not have been committed. The next request says which. */
  #holds({ mount, parent }) {
    const { held = null, offered } = this.#trees.get(mount) ?? {};
    if (!this.opened || (parent !== held && parent !== offered)) return false;
    this.#trees.set(mount, { held: parent });
    return true;
  }

  #save(request, plan) {
    if (!this.#holds(request)) return refusal("not-restored");
    const { roots, exclude, mount, parent } = request;
    const { chunks, ...lists } = encodeVersion(roots[0], stateOf(this.disk, mount ?? roots[0]));
    const offered = digestOf({ roots, exclude, ...lists });
    this.#trees.set(mount, { held: parent, offered });
    this.#learn(chunks.map(({ hash, stored }) => [hash, stored]));
    const quiet = this.#calls === 0 && this.#processes.size === 0 && !this.setup.services?.length;
    const done = {
      type: "done",
      chunks: offered === parent ? null : lists,
      filesRead: 0,
      quiet,
      leaving: this.isLeaving,
      plan,
    };
    const { lie, frozen, clock } = this;
    async function* frames() {
      while (lie === "endless") yield await clock.sleep(40 * SECOND).then(() => messageFrame({ type: "progress" }));
      if (lie === "garbage") yield Buffer.from("nonsense, and more of it");
      if (lie === "last save" && frozen) yield messageFrame({ type: "failed", message: "Not now." });
      if (done.chunks) yield Buffer.concat(chunks.map(({ hash, stored }) => chunkFrame(hash, stored)));
      yield messageFrame(done);
    }
    return { frames: frames() };
  }
}
