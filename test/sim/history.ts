// One history: a seeded mix of operations, faults and waits, checked against the model as it goes.

import assert from "node:assert/strict";
import { toMs } from "../../src/protocol/duration.ts";
import { SandloftError } from "../../src/protocol/errors.ts";
import { LIMITS } from "../../src/protocol/limits.ts";
import { armFault, calm, FAULTS } from "./faults.ts";
import { stateOf } from "./files.ts";
import { Model } from "./model.ts";
import { SECRET, STEPS } from "./steps.ts";
import { HOUR, MINUTE } from "./time.ts";
import { World, withLimits } from "./world.ts";

/** Small enough for one file of the steps to fill. */
const DEFAULTS = { storageQuota: 30_000 };
/** Errors that would be a fault of ours, whatever the platform did. */
const NEVER = ["INTERNAL_ERROR", "STORE_DAMAGED", "MISCONFIGURED", "AGENT_MISSING", "UNREACHABLE"];
const UNSERVED = ["creating", "destroying", "destroyed"];

export class History {
  trace = [];
  /** What callers have been promised about each sandbox's end: the soonest that it may be destroyed. */
  mayEndAt = new Map();
  /** When a caller or a fault last gave a container reason to run. */
  disturbedAt = 0;
  calls = 0;
  serial = 0;

  constructor(seed) {
    this.world = new World(seed);
    const { random, config } = this.world;
    this.random = random;
    if (random.chance(0.2)) this.world.bucket = undefined;
    // The files of the steps have a few bytes, and are to be treated as large ones would be.
    this.limits = {
      leastPackBytes: 0,
      packBytes: random.pick([8, LIMITS.packBytes]),
      forkCopyBytes: random.pick([0, LIMITS.forkCopyBytes]),
      resentBytes: random.pick([0, 0, LIMITS.resentBytes]),
    };
    this.model = new Model(this.world);
    this.world.subclass.defaults = DEFAULTS;
    if (random.chance(0.15)) this.world.subclass.onStart = () => this.world.time.sleep(20);
    config.fleet.maxRunning = random.pick([2, 3, 20]);
    config.fleet.pool.size = random.pick([0, 0, 0, 1]);
    if (random.chance(0.1)) config.fleet.webhook = { url: "http://hook.test", secret: "secret" };
    // Each history all but leaves out some steps and faults, and has many of others, so that rare mixtures come up.
    const vary = (table) =>
      Object.fromEntries(
        Object.entries(table).map(([name, { weight }]) => [name, weight * random.pick([0.05, 0.05, 1, 1, 4])]),
      );
    this.weights = { steps: vary(STEPS), faults: vary(FAULTS) };
    this.world.missingSnapshot = random.pick(["start-refused", "snapshot-gone"]);
    this.faultOdds = random.pick([0.05, 0.2, 0.4]);
  }

  note(text) {
    this.trace.push(`${new Date(this.world.time.now).toISOString().slice(8, 23)} ${text}`);
  }

  get live() {
    return [...this.model.lives.keys()].filter((id) => {
      const { run, identity } = this.world.sandbox(id).record;
      return !UNSERVED.includes(run.state) && !identity.pooled;
    });
  }

  /**
   * Gives the result, or nothing after an honest error. Everything ends, so it fails if that takes over `mostMs`. An agent that
   * claims progress for ever gets 10 minutes for each of three stores, in the save under way and again in the call's own.
   */
  async attempt(label, work, mostMs = 65 * MINUTE) {
    const { time } = this.world;
    const cancel = time.after(mostMs, () => this.world.fail(`${label} had no answer in ${mostMs / MINUTE} minutes.`));
    this.calls++;
    try {
      const result = await work();
      this.note(`${label}: ok${result?.lostChanges ? ", lostChanges" : ""}`);
      return result ?? {};
    } catch (error) {
      if (!(error instanceof SandloftError) || NEVER.includes(error.code)) {
        throw new Error(`${label} failed: ${this.world.lastLogged?.stack ?? ""} ${error.stack}`);
      }
      this.note(`${label}: ${error.code} ${error.message.slice(0, 90)}`);
      this.lastError = error;
    } finally {
      this.calls--;
      this.disturbedAt = time.now;
      cancel();
    }
  }

  /** Whenever nothing is running. */
  checkAlways = () => {
    const { world } = this;
    assert.ok(world.containers <= world.config.fleet.maxRunning, "More containers run than the cap allows.");
  };

  checkAfterStep() {
    const { world, mayEndAt } = this;
    const { now } = world.time;
    const live = this.live;
    for (const [id, at] of mayEndAt) {
      if (live.includes(id)) continue;
      assert.ok(at <= now, `${id} was destroyed, though nothing allowed that.`);
      mayEndAt.delete(id);
    }
    for (const { name, machine, record, alarmAt, isRinging } of world.objects.values()) {
      if (!machine?.container) continue;
      const { spec, agent } = machine.container;
      assert.ok(!JSON.stringify([spec, agent.setup]).includes(SECRET), `${name}'s container was given a secret.`);
      assert.ok(alarmAt !== undefined || isRinging, `${name} runs with no alarm set.`);
      const { keepAlive, sleepAfter = "10m", budgetUsd } = record.settings;
      // A sandbox whose saves fail is given an hour, unless its agent is stuck and a snapshot can keep the files.
      const stuck = machine.container.hung || agent.lie === "endless";
      const graceMs = stuck && !machine.snapshotsFail ? 8 * MINUTE : HOUR + 30 * MINUTE;
      const idleMs = now - Math.max(this.disturbedAt, machine.container.startedAt);
      assert.ok(
        keepAlive || idleMs < toMs(sleepAfter) + graceMs,
        `${name} has been billed for ${idleMs / MINUTE} idle minutes.`,
      );
      // The budgets of the steps last for seconds.
      const overBudgetMs = machine.snapshotsFail ? graceMs : 8 * MINUTE;
      assert.ok(!budgetUsd || idleMs < overBudgetMs, `${name} has run for ${idleMs / MINUTE} minutes past its budget.`);
    }
  }

  /** With no more faults, every sandbox wakes with its files, and destroying everything leaves nothing. */
  async audit() {
    const { world, model } = this;
    calm(world);
    this.note("audit");
    world.config.fleet.maxRunning = 20;
    await world.time.sleep(3 * MINUTE);
    const must = async (label, work) => {
      const result = await this.attempt(label, work);
      assert.ok(result, `With nothing wrong, ${label} failed: ${this.lastError?.message}`);
      return result;
    };
    for (const id of this.live) {
      const api = world.api(id);
      const lifted = { budgetUsd: null, expiresAt: null, destroyAfter: "never", storageQuota: 2 ** 30 };
      if (!(await this.attempt(`${id} lift`, () => api.call("update", lifted)))) continue;
      const failure = !(await this.attempt(`${id} wake`, () => api.call("wake", {}))) && this.lastError;
      if (failure.code === "TEMPLATE_UNUSABLE") {
        assert.ok(!world.snapshots.has(world.sandbox(id).record.saves.system.id), `${id} could not use its template.`);
        await must(`${id} destroy`, () => api.call("destroy", {}));
        continue;
      }
      const stuck = failure.context?.reason === "rescue_failed";
      // Only a rescue that is really gone may stand in the way.
      if (stuck)
        assert.ok(!world.snapshots.has(world.sandbox(id).record.saves.rescue.id), `${id} could not use its rescue.`);
      if (stuck) await must(`${id} discard`, () => api.call("discardRescue", {}));
      await must(`${id} wake`, () => api.call("wake", {}));
      await this.attempt(`${id} touch`, () => api.call("exec", { command: "true" }));
      const promise = model.promise(id);
      const saving = world.api(id, { onReply: (text) => model.replied(promise, JSON.parse(text)) });
      await must(`${id} save`, () => saving.call("save", {}));
      const { line } = model.lives.get(id);
      assert.ok(
        line.states.includes(stateOf(world.sandbox(id).machine.agent.disk, "/workspace")),
        `${id} has the wrong files.`,
      );
      assert.deepEqual((await must(`${id} verify`, () => api.call("verify", {}))).problems, []);
      await must(`${id} destroy`, () => api.call("destroy", {}));
    }
    for (const { name } of (await must("list", () => world.catalog.call("listVolumes", {}))).volumes)
      await must(`delete ${name}`, () => world.catalog.call("deleteVolume", { name }));
    for (const { name } of (await must("list", () => world.catalog.call("listTemplates", {}))).templates)
      await must(`delete ${name}`, () => world.catalog.call("deleteTemplate", { name }));
    await world.time.sleep(13 * HOUR);
    assert.deepEqual([...(world.bucket?.blobs.keys() ?? [])], [], "The bucket is not empty.");

    let billedMs = 0;
    for (const { name, storage, machine, alarmAt } of world.objects.values()) {
      if (!machine && !/^-(template|volume)/.test(name)) continue;
      assert.deepEqual(
        [storage.tables, machine?.container, alarmAt],
        [[], undefined, undefined],
        `Something of ${name} is left.`,
      );
      billedMs += machine?.runningMs ?? 0;
    }
    assert.deepEqual(
      (await world.fleet.call("listSandboxes", {})).sandboxes,
      [],
      "The Registry still lists sandboxes.",
    );
    const { runningSeconds } = await world.fleet.call("fleetUsage", { from: "2030-01-01" });
    assert.ok(
      runningSeconds * 1000 >= billedMs - 1,
      `The ledger has ${runningSeconds} s of the ${billedMs / 1000} that ran.`,
    );
  }

  /** Throws the first violation, with the seed's trace. */
  async run(steps) {
    const { world, random } = this;
    const script = async () => {
      if (random.chance(0.6)) await STEPS["create a volume"].run(this);
      for (let step = 0; step < steps; step++) {
        if (random.chance(this.faultOdds)) armFault(this, random.weighted(this.weights.faults));
        const id = random.pick(this.live);
        await STEPS[id === undefined ? "create" : random.weighted(this.weights.steps)].run(this, id);
        this.checkAfterStep();
      }
      await this.audit();
    };
    try {
      await withLimits(this.limits, () => world.run(script, this.checkAlways));
    } catch (error) {
      throw Object.assign(error, { trace: this.trace });
    }
    return this.trace;
  }
}
