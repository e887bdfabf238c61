// What can go wrong. A fault is armed before a step, and strikes some hops later, wherever the code is waiting then.
import { MINUTE, SECOND } from "./time.ts";

const onMachine = (weight, strike) => ({ weight, when: ({ machine }) => machine !== undefined, strike });
const lying = (weight, lie) =>
  onMachine(weight, ({ machine }) => {
    if (machine.agent) machine.agent.lie = lie;
  });

export const FAULTS = {
  eviction: { weight: 12, strike: ({ from, to }, { random }) => random.pick([from, to].filter(Boolean))?.evict() },
  "dropped message": { weight: 12, strike: () => "drop" },
  "repeated message": { weight: 5, strike: () => "repeat" },
  "lost container": onMachine(10, ({ machine }) => machine.kill()),
  "empty disk": onMachine(6, ({ machine }) => machine.restartEmpty()),
  SIGTERM: onMachine(4, ({ machine }) => machine.signal("TERM")),
  SIGSTOP: onMachine(2, ({ machine }) => machine.signal("STOP")),
  "silent agent": onMachine(2, ({ machine }) => machine.hang()),
  "endless progress": lying(2, "endless"),
  garbage: lying(2, "garbage"),
  "last save fails": lying(2, "last save"),
  "start error": onMachine(4, ({ machine }, { random }) => {
    machine.startFailures.push(
      ...Array(1 + random.below(3)).fill(random.pick(["no-capacity", "start-refused", "unknown"])),
    );
  }),
  "slow agent": onMachine(2, ({ machine }, { random, time }) => {
    machine.delayMs = random.pick([150, SECOND, 4 * SECOND]);
    time.after(MINUTE, () => {
      machine.delayMs = 0;
    });
  }),
  "old agent": onMachine(2, ({ machine }) => {
    machine.oldAgent = true;
  }),
  deploy: {
    weight: 2,
    strike(_where, world) {
      world.release = { agent: `agent ${world.time.now}`, image: "first" };
    },
  },
  "no snapshots": onMachine(1, ({ machine }) => {
    machine.snapshotsFail = true;
  }),
  "snapshots gone": {
    weight: 1,
    strike(_where, world) {
      world.snapshots.clear();
      for (const { machine } of world.objects.values()) machine?.observer.harmed();
    },
  },
  "bucket fails": {
    weight: 4,
    when: ({ bucket }) => bucket !== undefined,
    strike({ bucket }, { random, time }) {
      bucket.failing = random.pick([true, "replies"]);
      time.after(random.pick([50, 5 * SECOND, 3 * MINUTE]), () => {
        bucket.failing = false;
      });
    },
  },
  "slow bucket": {
    weight: 3,
    when: ({ bucket }) => bucket !== undefined,
    strike({ bucket }, { random, time }) {
      bucket.delayMs = random.pick([200, 10 * SECOND, 100 * SECOND]);
      time.after(MINUTE, () => {
        bucket.delayMs = 0;
      });
    },
  },
  "mishap at the bucket": {
    weight: 6,
    when: ({ bucket, to }) => bucket !== undefined || to?.name === "-holders",
    strike: ({ from }, { random }) => (random.chance(0.4) ? from?.evict() : random.pick(["drop", "repeat"])),
  },
  "object cut off": {
    weight: 2,
    when: ({ from, to }) => from !== undefined && to !== undefined,
    strike({ to }, { random, time }) {
      to.cutOff = random.pick([true, "replies"]);
      time.after(random.pick([5 * SECOND, MINUTE]), () => {
        to.cutOff = false;
      });
    },
  },
};

export function armFault(history, name) {
  const { world, random } = history;
  const { when = () => true, strike } = FAULTS[name];
  let hops = random.below(random.pick([3, 10, 30]));
  world.network.trap(
    (where) => when(where) && hops-- <= 0,
    (where) => {
      history.note(
        `  ${name}, at a ${where.what} from ${where.from?.name ?? "the Worker"} to ${where.to?.name ?? (where.bucket ? "R2" : "its container")}`,
      );
      history.disturbedAt = world.time.now;
      return strike(where, world);
    },
  );
}

/** Ends every fault. A container whose agent is stuck or hostile is taken away. */
export function calm(world) {
  world.network.calm();
  if (world.bucket) Object.assign(world.bucket, { failing: false, delayMs: 0 });
  for (const object of world.objects.values()) {
    const { machine } = object;
    object.cutOff = false;
    if (!machine) continue;
    Object.assign(machine, { startFailures: [], snapshotsFail: false, delayMs: 0 });
    if (machine.container?.stopped || machine.agent?.lie || machine.agent?.isLeaving) machine.kill();
  }
}
