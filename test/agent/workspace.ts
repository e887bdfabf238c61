// The agent's sync and the object's store, joined by a wire in memory, on real files and real SQLite.

import { Database } from "bun:sqlite";
import { expect } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { Hono } from "hono";
import { Opening } from "../../container/agent/sync/opening.ts";
import { Standstill } from "../../container/agent/sync/standstill.ts";
import { serveTransfers } from "../../container/agent/sync/transfers.ts";
import { Trees } from "../../container/agent/sync/trees.ts";
import { systemClock } from "../../src/cloudflare/clock.ts";
import { streamOf } from "../../src/protocol/bytes.ts";
import { SandloftError } from "../../src/protocol/errors.ts";
import { answerErrors } from "../../src/protocol/serve.ts";
import { HEADER } from "../../src/protocol/wire.ts";
import { BlockReader, piecesOfFile } from "../../src/store/blocks.ts";
import { changesBetween } from "../../src/store/changes.ts";
import { editInPlace, load, restoreInPlace, save } from "../../src/store/conversations.ts";
import { migrate } from "../../src/store/database.ts";
import { diff } from "../../src/store/diff.ts";
import { ChunkWriter } from "../../src/store/edits.ts";
import { SavedTree } from "../../src/store/saved-tree.ts";
import { Store } from "../../src/store/store.ts";
import { localVault } from "../../src/store/vault.ts";
import { verify } from "../../src/store/verify.ts";

export class Crash extends Error {}

/** SQLite behind a Durable Object's interface. It counts writes, and crashes at the one numbered `crashAt`. */
export function database(sqlite = new Database(":memory:")) {
  const db = {
    sqlite,
    writes: 0,
    queries: 0,
    crashAt: Number.POSITIVE_INFINITY,
    sql: {
      exec(query, ...values) {
        db.queries++;
        if (!query.startsWith("SELECT") && ++db.writes >= db.crashAt) throw new Crash();
        const blobs = (row) =>
          Object.entries(row).map(([key, value]) => [key, value?.buffer ? value.slice().buffer : value]);
        const rows = sqlite
          .query(query)
          .all(...values)
          .map((row) => Object.fromEntries(blobs(row)));
        return Object.assign(rows, { toArray: () => rows, one: () => rows[0] });
      },
    },
    transactionSync: (work) => sqlite.transaction(work)(),
    sync: async () => {},
  };
  migrate(db);
  return db;
}

export function sh(script, cwd) {
  const { exitCode, stdout, stderr } = Bun.spawnSync(["bash", "-ec", script], { cwd });
  if (exitCode !== 0) throw new Error(`${script}: ${stderr}`);
  return stdout.toString("latin1");
}

/** All that a version promises to keep, as tools that share no code with Sandloft see it. */
export function fingerprint(root) {
  const list =
    "find . -type d -printf '%p d %m %U:%G %T@\\n' -o -type f,l -printf '%p %y %m %U:%G %T@ %n %s %l\\n' | LC_ALL=C sort";
  return sh(`${list}; find . -type f -print0 | LC_ALL=C sort -z | xargs -0r cksum`, root);
}

/** Leaves out what a restore in place is free to change. */
export const withoutTimes = (print) => print.replace(/ -?\d+\.\d{10}/g, "");

/** For a store with no bucket, whose blocks can be read at once. */
export function bytesIn(store, pieces) {
  const reader = new BlockReader(store);
  return Buffer.concat(Array.from(pieces, (piece) => reader.bytesOf(piece)));
}

export const diffOf = (before, after, page) => diff(changesBetween(before, after), page);

export const AS_USER = ["setpriv", "--reuid=user", "--regid=user", "--init-groups"];

/** Files written in the clock's last tick have no stamp that can be trusted. */
export const settle = () => Bun.sleep(30);

/** The object's side of the wire, over anything like `fetch`. */
export function wireOver(request) {
  return {
    async post(path, body) {
      const response = await request(path, {
        method: "POST",
        body: body instanceof ReadableStream ? body : JSON.stringify(body),
      });
      if (response.headers.has(HEADER.refused)) throw new Error(`Refused: ${await response.text()}`);
      if (!response.ok) throw SandloftError.from((await response.json()).error);
      return response;
    },
  };
}

const open = new Set();
const programs = new Set();

/** Ends what the test started. Each file that uses a workspace passes this to `afterEach`. */
export async function cleanUp() {
  for (const child of [...programs].reverse()) child.end();
  await Promise.all(Array.from(programs, (child) => child.exited));
  for (const workspace of open) workspace.close();
  programs.clear();
}

export class Workspace {
  exclude = [];
  skip = [];
  quota = 1e10;
  /** For the journal. */
  limits = {};
  standstill = new Standstill({ suspend: async () => {}, resume: () => [] });
  /** The paths that were posted to. */
  calls = [];
  /** Routes that the agent answers as an earlier release would. */
  lacks = [];
  #opened = true;
  #app;

  constructor(db = database(), root = mkdtempSync("/tmp/workspace-"), sharing = undefined) {
    Object.assign(this, { db, root, roots: [root], store: new Store(db, systemClock, sharing) });
    open.add(this);
  }

  wire = wireOver((path, init) => {
    this.calls.push(path);
    if (!this.#app) this.restartAgent();
    return this.#app.request(this.lacks.includes(path) ? "/sync/unknown" : path, init, {});
  });

  restartAgent() {
    this.trees?.close();
    this.trees = new Trees(this.standstill, this.limits);
    this.#app = new Hono();
    answerErrors(this.#app);
    this.#app.post("/sync/thaw", async () => Response.json(await this.standstill.end()));
    const isOpened = () => this.#opened;
    serveTransfers(this.#app, this.trees, {
      get opened() {
        return isOpened();
      },
      condition: () => ({ quiet: true, leaving: false }),
    });
  }

  close() {
    this.trees?.close();
    open.delete(this);
    if (this.root.includes("/workspace-")) sh(`rm -rf ${this.root} ${this.root}.link`);
  }

  sh(script) {
    return sh(script, this.root);
  }

  /** Starts a program in the workspace. `ask` gives it a line, and waits for one back. */
  start(argv, options = {}) {
    const child = Bun.spawn(argv, { cwd: this.root, stdin: "pipe", stderr: "inherit", detached: true, ...options });
    const output = child.stdout?.getReader();
    const hear = async () =>
      Buffer.from((await output.read()).value ?? [])
        .toString()
        .trim();
    programs.add(child);
    return Object.assign(child, {
      hear,
      ask(line = "") {
        child.stdin.write(`${line}\n`);
        return hear();
      },
      end: () => Bun.spawnSync(["pkill", "-KILL", "--session", String(child.pid)]),
    });
  }

  get selection() {
    return { roots: this.roots, exclude: this.exclude, skip: this.skip };
  }

  /** `tamper` may change the frames on their way. */
  save({ tamper, ...options } = {}) {
    const vault = localVault(this.store, tamper && ((frames) => tampered(frames, tamper)));
    return save(this.wire, vault, { ...this.selection, quota: this.quota, ...options });
  }

  /** Saves, and gives the number of the version. */
  async checkpoint(kind = "manual") {
    await this.save();
    return this.store.checkpoints.add(this.store.versions.head.number, kind).version;
  }

  get head() {
    return this.store.versions.get(this.store.versions.head.number);
  }

  tree(number = this.store.versions.head.number) {
    return new SavedTree(this.store, this.store.versions.get(number));
  }

  /** A file as the head has it. */
  saved(path) {
    const tree = this.tree();
    const file = tree.resolve(`${this.root}/${path}`, true);
    return typeof file === "string" ? undefined : bytesIn(this.store, piecesOfFile(file));
  }

  /** A new agent, by default on an empty disk. */
  async wake({ empty = true } = {}) {
    if (empty) rmSync(this.root, { recursive: true, force: true });
    this.restartAgent();
    this.#opened = false;
    const loaded = await this.load("everything");
    this.#opened = true;
    return loaded;
  }

  /** A new agent on the disk as it is, as after a start from a snapshot. `fill` brings it up to date. */
  async wakeOnSnapshot(fill = () => {}) {
    await settle();
    this.restartAgent();
    this.#opened = false;
    const filled = await fill();
    this.trees.opening = await Opening.make(this.roots);
    this.#opened = true;
    return filled;
  }

  load(mode) {
    return load(this.wire, localVault(this.store), { mode, skip: this.skip });
  }

  /** Writes the head to a new directory, as a volume is, and gives that. */
  async copyOfHead() {
    const other = new Workspace(this.db);
    await load(other.wire, localVault(this.store), { mode: "everything", mount: other.root, skip: [] });
    return other;
  }

  restore(version, options = {}) {
    const { selection, quota } = this;
    const defaults = { ...selection, quota, restartServices: true, onHeadMoved() {} };
    return restoreInPlace(this.wire, this.store, { ...defaults, version, ...options });
  }

  /** Changes the disk by the edits that `plan` makes of the head. `meanwhile` runs between the undo's save and the rewrite. */
  async edit(plan, meanwhile = () => {}) {
    await this.save();
    const writer = new ChunkWriter(this.store, () => {});
    const { replaced } = await plan(this.tree(), writer);
    const target = async () => {
      meanwhile();
      return (await plan(this.tree(), writer)).apply(this.store, writer);
    };
    const defaults = { ...this.selection, quota: this.quota, restartServices: true, onHeadMoved() {} };
    return editInPlace(this.wire, this.store, { ...defaults, replaced, target }).finally(() => writer.release());
  }

  async expectToComeBackWhole() {
    const before = fingerprint(this.root);
    await this.save();
    await this.wake();
    expect(fingerprint(this.root)).toBe(before);
    expect(await verify(this.store)).toMatchObject({ ok: true, problems: [] });
  }
}

async function* tampered(frames, tamper) {
  try {
    yield* tamper(frames);
  } finally {
    if (!frames.locked) await frames.cancel();
  }
}

export const framesOf = (frames) =>
  streamOf(
    (async function* () {
      yield* frames;
    })(),
  );
