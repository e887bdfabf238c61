// What the invariants of docs/architecture.md allow, in plain terms. It watches the real disks and the real tables, and never asks the
// core what it believes, except to know which volume is mounted where.
import assert from "node:assert/strict";
import { WORKSPACE } from "../../src/protocol/wire.ts";
import { stateInStore, stateOf } from "./files.ts";

export const EMPTY = "[]";
const show = (state) =>
  JSON.parse(state)
    .map(([name, text]) => `${name}=${text.trim().slice(0, 8)}`)
    .join(" ") || "nothing";

/** One store: its head, and then each state that its writer's disk has had since. Only those may ever follow it. */
class Line {
  states = [EMPTY];
  /** Every head that it has had. */
  heads = new Set([EMPTY]);

  constructor(name) {
    this.name = name;
  }

  get head() {
    return this.states[0];
  }

  get latest() {
    return this.states.at(-1);
  }

  #place(state, how) {
    const allowed = `after ${this.states.map(show).join(" | ")}`;
    assert.ok(
      this.states.includes(state),
      `${this.name} ${how} ${show(state)}, which is older or never was, ${allowed}.`,
    );
  }

  /** Older content never replaces newer, and an empty disk is never saved over good files. */
  committed(state) {
    this.#place(state, "saved");
    this.states = this.states.slice(this.states.indexOf(state));
    this.heads.add(state);
  }

  /** A container begins. Says whether changes were lost. */
  opened(state) {
    this.#place(state, "woke with");
    const lost = state !== this.latest;
    this.states.length = this.states.lastIndexOf(state) + 1;
    return lost;
  }

  restart(state) {
    this.states = [state];
    this.heads.add(state);
  }
}

/** One life of one sandbox. */
class Life {
  /** Changes have been lost, and no reply to a save has said so. */
  owesLoss = false;
  /** A reply has told of a loss since the disk last changed. */
  told = false;
  /** Something has happened to the container that could cost files. */
  harmed = false;
  /** The states that the checkpoints were acknowledged with, by ID. */
  checkpoints = new Map();
  /** The state that a restore under way goes back to. */
  restoringTo;
  /** The lines that the present container writes, by directory. */
  writes = new Map();

  constructor(id) {
    this.line = new Line(id);
  }
}

export class Model {
  lives = new Map();
  volumes = new Map();
  /** What a store that is being copied into may begin with, by the name of its object. */
  sources = new Map();

  constructor(world) {
    this.world = world;
    if (world.bucket) world.bucket.onDelete = (key) => this.#guarded(() => this.#onDelete(key));
    world.onObject = (object) => {
      object.storage.onWrite = (text, values) => this.#guarded(() => this.#onWrite(object, text, values));
      if (object.machine) object.machine.observer = this.#observerOf(object);
    };
  }

  /** A failed check must not be taken for a failure of the code that happened to be running. */
  #guarded(check) {
    try {
      check();
    } catch (error) {
      this.world.fail(error.message);
    }
  }

  lineOf(name) {
    return this.lives.get(name)?.line ?? this.volumes.get(name);
  }

  #onWrite(object, text, values) {
    const { name, storage, machine } = object;
    if (text === "DELETE ALL") {
      this.#forget(object);
    } else if (text.startsWith("DELETE FROM sandloft_meta") && ["template", "volume"].includes(values[0])) {
      this.volumes.delete(name);
    } else if (text.includes("sandloft_meta VALUES") && values[0] === "sandbox") {
      const before = object.record?.run.state;
      object.record = JSON.parse(values[1]);
      if (before === "rewriting" && object.record.run.state === "running") this.#remounted(object);
      if (!this.lives.has(name)) this.lives.set(name, new Life(name));
    } else if (text.startsWith("INSERT INTO sandloft_versions")) {
      const [number] = values;
      const state = stateInStore(storage, number, this.world.bucket);
      if (!machine && !this.volumes.has(name)) this.volumes.set(name, new Line(name));
      const [line, life] = [this.lineOf(name), this.lives.get(name)];
      const [undo] =
        life?.restoringTo === state
          ? storage.query("SELECT * FROM sandloft_checkpoints ORDER BY seq DESC LIMIT 1")
          : [];
      if (object.record?.run.state === "creating" || name.startsWith("-template")) {
        assert.ok(
          this.sources.get(name)?.().includes(state),
          `${name} began with ${show(state)}, which its source never had.`,
        );
        line.restart(state);
      } else if (undo?.kind === "undo" && undo.version === number - 1) {
        if (line.head !== line.latest) this.#lose(life);
        life.undone = line.head;
        line.restart(state);
      } else line.committed(state);
    }
  }

  /** No pack goes while anything that can still be used has a chunk in it. */
  #onDelete(key) {
    for (const { name, storage, record } of this.world.objects.values()) {
      if (!storage.tables.includes("sandloft_packs") || ["creating", "destroyed"].includes(record?.run.state)) continue;
      const named = record ?? storage.query("SELECT 1 FROM sandloft_meta WHERE key IN ('template', 'volume')")[0];
      const query = "SELECT 1 FROM sandloft_chunks WHERE pack IN (SELECT id FROM sandloft_packs WHERE key = ?)";
      assert.ok(!named || storage.query(query, key).length === 0, `A pack that ${name} needs was deleted.`);
    }
  }

  #forget(object) {
    for (const line of this.lives.get(object.name)?.writes.values() ?? []) line.states.length = 1;
    object.record = undefined;
    this.lives.delete(object.name);
    this.volumes.delete(object.name);
  }

  #lose(life) {
    assert.ok(life.harmed, `${life.line.name} lost changes, though nothing had befallen its container.`);
    life.owesLoss ||= !life.told;
  }

  /** Checks the files that a container has been given, and notes which lines it writes. Says whether changes were lost. */
  #mounted({ name, record, machine }) {
    const life = this.lives.get(name);
    const before = new Map(life.writes);
    const volumes = (record.settings.volumes ?? []).map((each) => ({
      ...each,
      line: this.volumes.get(`-volume:${each.name}`),
    }));
    let lost = false;
    life.writes.clear();
    for (const { path, line, readOnly } of [{ path: WORKSPACE, line: life.line }, ...volumes]) {
      const state = stateOf(machine.agent.disk, path);
      // A volume of that name may have been deleted and made again since it was mounted.
      if (readOnly || !line) assert.ok(this.#everHeld.has(state), `${name} read ${show(state)}, which no volume held.`);
      else {
        // The volume's last writer may have given it up in its sleep, and does not answer for this one's changes.
        for (const { writes } of this.lives.values())
          for (const [at, written] of writes) if (written === line) writes.delete(at);
        life.writes.set(path, line);
        if (line.opened(state) && before.get(path) === line) lost = true;
      }
    }
    for (const line of before.values())
      if (![...life.writes.values()].includes(line) && line.head !== line.latest) lost = true;
    return lost;
  }

  #remounted(object) {
    // The container may have gone, or restarted, just after its last answer.
    if (object.machine.agent?.opened && this.#mounted(object)) this.#lose(this.lives.get(object.name));
  }

  #observerOf(object) {
    const life = () => this.lives.get(object.name);
    const guarded =
      (work) =>
      (...args) =>
        this.#guarded(() => life() && work(...args));
    return {
      opened: guarded(() => {
        if (this.#mounted(object)) this.#lose(life());
        // A rescue snapshot that goes later takes these files with it.
        life().harmed &&= object.record.saves.rescue !== undefined;
      }),
      changed: guarded((agent, directory) => {
        life().writes.get(directory)?.states.push(stateOf(agent.disk, directory));
        life().told = false;
        this.#everHeld.add(stateOf(agent.disk, directory));
      }),
      isRestoring: () => life()?.restoringTo !== undefined || life()?.attaching === true,
      harmed: guarded(() => {
        life().harmed = true;
      }),
      // A restore that is cut short costs the container, and what is in no store yet.
      stopping: guarded(() => {
        life().harmed ||= object.record.run.state === "rewriting";
        // The programs of an agent that could not be frozen go on writing after its rescue.
        life().harmed ||= object.record.saves.rescue !== undefined && !object.machine.agent.frozen;
      }),
    };
  }

  #everHeld = new Set([EMPTY]);

  /** What must be durable if a save that is asked for now succeeds. */
  promise(id) {
    const life = this.lives.get(id);
    const lines = new Set(life ? [life.line, ...life.writes.values()] : []);
    return { life, states: Array.from(lines, (line) => [line, line.latest]) };
  }

  /** The object has sent its reply to a save or a checkpoint. What was acknowledged stays, and a loss is always told. */
  replied({ life, states }, reply) {
    this.#guarded(() => {
      if (!life || this.lives.get(life.line.name) !== life) return;
      if (reply.lostChanges || reply.error?.code === "CONTAINER_LOST") [life.owesLoss, life.told] = [false, true];
      else if (!reply.error) {
        const behind = states.some(
          ([line, state]) => line.states.indexOf(state) > 0 && [life.line, ...life.writes.values()].includes(line),
        );
        assert.ok(
          !life.owesLoss && (life.told || !behind),
          `${life.line.name} acknowledged a save, and did not tell of a loss.`,
        );
      }
    });
  }
}
