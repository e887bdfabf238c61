// The agent's sync and the object's store, joined by a wire in memory, on real files and real SQLite.
import { Database } from "bun:sqlite";
import { expect } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { systemClock } from "../../cloudflare/clock.ts";
import { Trees } from "../../container/agent/sync/trees.ts";
import { migrate } from "../../src/store/database.ts";
import { Store } from "../../src/store/store.ts";
import { receive, send } from "../../src/store/transfer.ts";
import { verify } from "../../src/store/verify.ts";

export class Crash extends Error {}

/** SQLite behind a Durable Object's interface. It counts writes, and crashes at the one numbered `crashAt`. */
export function database(sqlite = new Database(":memory:")) {
  const db = {
    sqlite,
    writes: 0,
    crashAt: Number.POSITIVE_INFINITY,
    sql: {
      exec(query, ...values) {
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

export class Workspace {
  trees = new Trees();
  exclude = [];
  quota = 1e10;

  constructor(db = database(), root = mkdtempSync("/tmp/workspace-")) {
    Object.assign(this, { db, root, store: new Store(db, systemClock) });
  }

  sh(script) {
    return sh(script, this.root);
  }

  /** `wire` may change the frames on their way. */
  save(wire = (frames) => frames) {
    const parent = this.store.versions.head?.digest ?? null;
    const request = { roots: [this.root], exclude: this.exclude, skip: [], parent };
    const tree = this.trees.parentOf(request);
    if (!tree) throw new Error("The agent does not hold the head.");
    const frames = this.trees.save(tree, request, () => ({ quiet: true, leaving: false }));
    return receive(this.store, wire(frames), { ...request, quota: this.quota });
  }

  frames(version, data) {
    return send(this.store, version, { first: { version, skip: [] }, data });
  }

  get head() {
    return this.store.versions.get(this.store.versions.head.number);
  }

  /** A new agent on an empty disk. */
  async wake() {
    rmSync(this.root, { recursive: true, force: true });
    this.trees = new Trees();
    await this.trees.restore(this.frames(this.head, this.head.data), true);
  }

  /** In place. Gives the chunks that it needed. */
  async restore(number) {
    const version = this.store.versions.get(number);
    this.store.versions.append(version);
    const { needed } = await this.trees.plan(this.frames(version, []));
    await this.trees.restore(this.frames(version, needed), false);
    return needed;
  }

  async expectToComeBackWhole() {
    const before = fingerprint(this.root);
    await this.save();
    await this.wake();
    expect(fingerprint(this.root)).toBe(before);
    expect(verify(this.store)).toMatchObject({ ok: true, problems: [] });
  }
}
