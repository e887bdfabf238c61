// `doctor --full`: runs the trials, and leaves nothing behind.
import { randomName } from "../../protocol/bytes.ts";
import { ignoring } from "../../protocol/errors.ts";
import { formatUsd } from "../../protocol/format.ts";
import { iso } from "../../protocol/time.ts";
import { costOf, INSTANCES, LIST_PRICES } from "../../protocol/usage.ts";
import type { Sandloft } from "../../sdk/client.ts";
import { type Report, rawError } from "./report.ts";
import { type Bench, TRIALS, type TrialName } from "./trials.ts";

export interface FullOptions {
  only?: TrialName[];
  image?: string;
}

/** All the sandboxes' time together, as standard-1 with its CPU busy, if every start and transfer is slow. */
const SANDBOX_SECONDS = 1800;
/** A sandbox of a run that was killed destroys itself after this. */
const LIFE_MS = 30 * 60_000;

export function describeCost(): string {
  const { vcpu, memoryGiB, diskGB } = INSTANCES["standard-1"];
  const perSecond = costOf(
    { cpu: vcpu, memory: memoryGiB, disk: diskGB, object: 0.128, storage: 0, bucket: 0, running: 1 },
    LIST_PRICES,
  );
  const cost = formatUsd(Math.ceil(perSecond * SANDBOX_SECONDS * 100) / 100).replace(/00$/, "");
  return `about 25 sandboxes, up to 11 at once, for about 5 minutes: under ${cost} at Cloudflare's list prices. One snapshot stays for 30 days, since none can be deleted`;
}

export async function runTrials(
  client: Sandloft,
  url: string,
  report: Report,
  { only, image }: FullOptions,
): Promise<void> {
  const alive = new Set<string>();
  const destroy = (ids: Iterable<string>): Promise<unknown> =>
    Promise.all(
      Array.from(ids, (id) =>
        client
          .sandbox(id)
          .destroy()
          .catch(ignoring("SANDBOX_NOT_FOUND"))
          .then(
            () => alive.delete(id),
            (error) => report.warn("clean-up", `${id} is left, until it destroys itself: ${rawError(error)}`),
          ),
      ),
    );
  let interrupted = false;
  const interrupt = (): void => {
    interrupted = true;
    void destroy(alive).finally(() => process.exit(130));
  };

  async function run(name: TrialName): Promise<void> {
    const ids: string[] = [];
    const create: Bench["create"] = (options) => {
      if (interrupted) return new Promise(() => {});
      const id = `doctor-${randomName(10)}`;
      ids.push(id);
      alive.add(id);
      return client.create({ id, image, expiresAt: iso(Date.now() + LIFE_MS), labels: { via: "doctor" }, ...options });
    };
    await report.check(name, () => TRIALS[name]({ url, create }));
    await destroy(ids);
  }

  const names = only ?? (Object.keys(TRIALS) as TrialName[]);
  process.once("SIGINT", interrupt);
  // This one only waits, so the others run meanwhile.
  const idle = names.includes("socket") && run("socket");
  for (const name of names) if (name !== "socket") await run(name);
  await idle;
  process.off("SIGINT", interrupt);
}
