// What callers do. Each step gets the history and a sandbox that exists, and checks what it is told.
import assert from "node:assert/strict";
import { iso } from "../../src/protocol/time.ts";
import { HOUR, MINUTE, SECOND } from "./time.ts";

export const SECRET = "the-secret-value";
const IDS = ["a", "b", "c"];
const VOLUMES = ["v", "w"];
const FOR_EVER = Number.POSITIVE_INFINITY;
/**
 * A sleep, a destroy and a budget pre-empt whatever is under way. After several that were cut short, each of a sandbox's
 * three stores gets four minutes.
 */
const stopMs = ({ world }, id) => (world.sandbox(id).machine.snapshotsFail ? 35 : 13) * MINUTE;

const step = (weight, run) => ({ weight, run });
const call = (h, id, name, input = {}, { mostMs, body, ...client } = {}) =>
  h.attempt(
    `${id} ${name} ${JSON.stringify(input)}`,
    () => h.world.api(id, client).call(name, input, { body }),
    mostMs,
  );
const catalog = (h, name, input) =>
  h.attempt(`${name} ${JSON.stringify(input)}`, () => h.world.catalog.call(name, input));

function somePath({ world, random }, id) {
  const volume = world.sandbox(id).record?.settings.volumes?.find(({ readOnly }) => !readOnly);
  return `${volume && random.chance(0.6) ? volume.path : "/workspace"}/${random.pick(["x", "y", "z"])}`;
}

function someVolumes({ random, model }) {
  const names = VOLUMES.filter((name) => model.volumes.has(`-volume:${name}`) && random.chance(0.7));
  return names.map((name) => ({ name, path: `/${name}`, readOnly: random.chance(0.35) }));
}

function someSettings(h) {
  const { random } = h;
  return {
    sleepAfter: random.pick(["30s", "10m", "10m", "30m"]),
    saveEvery: random.pick(["10s", "5m", "1h", "1h"]),
    keepSystem: random.chance(0.3),
    env: { STEP: String(random.below(2)) },
    network: random.chance(0.15) ? { secrets: { KEY: { value: SECRET, hosts: ["api.test"] } } } : "open",
  };
}

/** Every state that a sandbox's files have from now on, or had when `checkpoint` was taken. */
function statesFrom({ model }, id, checkpoint) {
  const life = model.lives.get(id);
  if (checkpoint) return () => [life.checkpoints.get(checkpoint)];
  const { latest } = life.line;
  return () => (life.harmed || life.owesLoss || life.told ? [...life.line.heads] : [latest, ...life.line.states]);
}

/** From now on the sandbox must stay. A call that failed may have made it all the same. */
function noteMade(h, id) {
  if (!h.mayEndAt.has(id) && h.live.includes(id)) h.mayEndAt.set(id, FOR_EVER);
}

function saving(h, id, name, input) {
  const promise = h.model.promise(id);
  return call(h, id, name, input, { onReply: (text) => h.model.replied(promise, JSON.parse(text)) });
}

const write = (h, id, length = 1) =>
  call(h, id, "writeFile", { path: somePath(h, id) }, { body: String(++h.serial).padEnd(length, ".") });
const someCheckpoint = (h, id) => h.random.pick([...h.model.lives.get(id).checkpoints.keys()]);

function destroy(h, id) {
  h.mayEndAt.set(id, 0);
  return call(h, id, "destroy", {}, { mostMs: stopMs(h, id) });
}

export const STEPS = {
  create: step(4, async (h) => {
    const { random, world, model } = h;
    if (h.live.length >= IDS.length) return;
    const named = world.config.fleet.pool.size === 0 || random.chance(0.5);
    const id = named ? random.pick(IDS.filter((each) => !h.live.includes(each))) : undefined;
    const template = named && random.chance(0.5) && model.volumes.get("-template:t");
    if (named) model.sources.set(id, () => [template.head]);
    const body = { id, ...someSettings(h), ...(named && { volumes: someVolumes(h) }), ...(template && { from: "t" }) };
    const key = random.chance(0.5) ? `key ${++h.serial}` : undefined;
    const create = () => h.attempt(`create ${JSON.stringify(body)}`, () => world.create(body, key));
    const [first, again] = await Promise.all([create(), key && random.chance(0.3) ? create() : undefined]);
    if (first && again) assert.equal(first.id, again.id, "One Idempotency-Key made two sandboxes.");
    if (first) noteMade(h, first.id);
  }),
  write: step(22, (h, id) => write(h, id)),
  "fill the quota": step(2, (h, id) => write(h, id, 40_000)),
  "fill the quota and leave": step(1, async (h, id) => {
    await call(h, id, "writeFile", { path: "/workspace/large" }, { body: String(++h.serial).padEnd(40_000, ".") });
    await h.world.time.sleep(80 * MINUTE);
  }),
  "lose the container": step(3, async (h, id) => {
    h.note(`  ${id}'s container is lost`);
    h.world.sandbox(id).machine.kill();
  }),
  "raise the quota": step(1, (h, id) => call(h, id, "update", { storageQuota: 2 ** 20 })),
  remove: step(3, (h, id) => call(h, id, "deleteFile", { path: somePath(h, id) })),
  "write later": step(3, (h, id) =>
    call(h, id, "exec", {
      command: `(sleep ${h.random.pick([1, 20])}; echo ${++h.serial} >${somePath(h, id)}) >/dev/null &`,
    }),
  ),
  "long command": step(1, (h, id) =>
    call(h, id, "exec", { command: "sleep 40", timeoutMs: h.random.pick([2000, 60_000]) }),
  ),
  "hang up": step(1, (h, id) => {
    const hangUp = new AbortController();
    h.world.time.after(h.random.below(40), () => hangUp.abort());
    return call(h, id, "exec", { command: "sleep 99999" }, { signal: hangUp.signal, mostMs: stopMs(h, id) });
  }),
  read: step(5, async (h, id) => {
    const life = h.model.lives.get(id);
    const before = life.line.latest;
    const listing = await call(h, id, "listDirectory", { path: "/workspace" });
    const names = (state) =>
      JSON.parse(state)
        .map(([name]) => name)
        .join();
    const allowed =
      life.harmed || life.owesLoss || life.told ? [before, ...life.line.states] : [before, life.line.latest];
    if (listing)
      assert.ok(allowed.map(names).includes(listing.entries.map(({ name }) => name).join()), `${id} listed old files.`);
  }),
  save: step(8, (h, id) => saving(h, id, "save")),
  checkpoint: step(5, async (h, id) => {
    const life = h.model.lives.get(id);
    const promise = h.model.promise(id);
    const onReply = (text) => {
      const reply = JSON.parse(text);
      h.model.replied(promise, reply);
      if (reply.id) life.checkpoints.set(reply.id, life.line.head);
    };
    await call(h, id, "createCheckpoint", {}, { onReply });
  }),
  restore: step(5, async (h, id) => {
    const [life, checkpoint] = [h.model.lives.get(id), someCheckpoint(h, id)];
    if (!checkpoint) return;
    life.restoringTo = life.checkpoints.get(checkpoint);
    const result = await call(h, id, "restoreCheckpoint", { checkpoint });
    if (result) {
      assert.equal(life.line.head, life.restoringTo, `${id} was not restored to ${checkpoint}.`);
      life.checkpoints.set(result.undo.id, life.undone);
    }
    life.restoringTo = undefined;
  }),
  "delete a checkpoint": step(1, async (h, id) => {
    const checkpoint = someCheckpoint(h, id);
    h.model.lives.get(id).checkpoints.delete(checkpoint);
    if (checkpoint) await call(h, id, "deleteCheckpoint", { checkpoint });
  }),
  diff: step(3, (h, id) => {
    const from = someCheckpoint(h, id);
    return from && call(h, id, "diff", { from });
  }),
  "command with a checkpoint": step(3, (h, id) =>
    call(h, id, "exec", { command: `echo ${++h.serial} >${somePath(h, id)}`, checkpoint: true }),
  ),
  fork: step(3, async (h, id) => {
    const copy = IDS.find((each) => !h.live.includes(each));
    const checkpoint = h.random.chance(0.3) ? someCheckpoint(h, id) : undefined;
    if (!copy) return;
    h.model.sources.set(copy, statesFrom(h, id, checkpoint));
    if (await call(h, id, "fork", { id: copy, checkpoint })) noteMade(h, copy);
  }),
  "export and import": step(2, async (h, id) => {
    const copy = IDS.find((each) => !h.live.includes(each));
    if (!copy) return;
    const [life, now] = [h.model.lives.get(id), statesFrom(h, id)];
    const file = await h.attempt(`${id} export`, () => h.world.export(id));
    // A restore or an automatic checkpoint may have named any earlier head.
    h.model.sources.set(copy, () => [...life.line.heads, ...now()]);
    if (!file || !(await h.attempt(`${copy} import`, () => h.world.import(copy, file)))) return;
    noteMade(h, copy);
    assert.ok(now().includes(h.model.lives.get(copy)?.line.head ?? now()[0]), `${copy} is not what was exported.`);
  }),
  template: step(2, async (h, id) => {
    if (h.model.volumes.has("-template:t")) return catalog(h, "deleteTemplate", { name: "t" });
    // A create that was interrupted may still be under way.
    const sources = [...(h.interruptedSources ?? []), statesFrom(h, id)];
    h.model.sources.set("-template:t", () => sources.flatMap((states) => states()));
    h.interruptedSources = (await catalog(h, "createTemplate", { name: "t", sandbox: id })) ? [] : sources;
  }),
  "create a volume": step(5, (h) => catalog(h, "createVolume", { name: h.random.pick(VOLUMES) })),
  "delete a volume": step(2, (h) => catalog(h, "deleteVolume", { name: h.random.pick(VOLUMES) })),
  attach: step(5, async (h, id) => {
    const life = h.model.lives.get(id);
    life.attaching = true;
    await call(h, id, "update", { volumes: someVolumes(h) });
    life.attaching = false;
  }),
  refresh: step(1, (h, id) => call(h, id, "refreshVolume", { name: h.random.pick(VOLUMES) })),
  settings: step(3, (h, id) => call(h, id, "update", someSettings(h))),
  budget: step(1, (h, id) => call(h, id, "update", { budgetUsd: h.random.pick([1e-4, null]) })),
  "extend as it expires": step(2, async (h, id) => {
    const { random, world } = h;
    const at = world.time.now + SECOND;
    h.mayEndAt.set(id, Math.min(at, h.mayEndAt.get(id) ?? 0));
    const onExpire = random.pick(["destroy", "destroy", "sleep"]);
    if (!(await call(h, id, "update", { expiresAt: iso(at), onExpire }))) return;
    // With the container far away, the expiry's own steps take long enough for the extension to come between them.
    const { machine } = world.sandbox(id);
    machine.delayMs = random.pick([0, 75]);
    await world.time.sleep(at - world.time.now + random.below(12 + 2 * machine.delayMs) - 6);
    if (await call(h, id, "update", { expiresAt: null })) h.mayEndAt.set(id, FOR_EVER);
    machine.delayMs = 0;
  }),
  sleep: step(6, (h, id) => call(h, id, "sleep", {}, { mostMs: stopMs(h, id) })),
  wake: step(2, (h, id) => call(h, id, "wake")),
  destroy: step(2, destroy),
  usage: step(1, (h, id) => call(h, id, "usage")),
  "two at once": step(5, (h, id) => {
    const { random, world } = h;
    const first = random.pick(["write", "save", "wake", "checkpoint", "sleep"]);
    const second = random.pick(["write", "sleep", "sleep", "save", "settings", "destroy"]);
    const later = world.time.sleep(random.below(30)).then(() => h.live.includes(id) && STEPS[second].run(h, id));
    return Promise.all([STEPS[first].run(h, id), later]);
  }),
  wait: step(5, ({ world, random }) => world.time.sleep(random.pick([5 * SECOND, MINUTE, 12 * MINUTE]))),
  "wait for hours": step(2, ({ world, random }) => world.time.sleep(random.pick([1.2, 3, 30]) * HOUR)),
};
