import { registryOf, variablesOf } from "../platform/variables.ts";
import { within } from "../platform/waiting.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { Report, Standing } from "../protocol/fleet.ts";
import { LIMITS } from "../protocol/limits.ts";
import { Lock } from "../protocol/lock.ts";
import { deadlinesOf } from "./deadlines.ts";
import { iso, isoOrNull } from "./info.ts";
import type { Parts } from "./parts.ts";
import type { SandboxRecord } from "./record.ts";
import { totalAt } from "./usage.ts";

/** A sleeper reports too, since its storage costs money, and since the Registry may have missed something. */
const ASLEEP_EVERY_MS = 24 * 3_600_000;
const RETRY_MS = 5000;
const ANSWER_MS = 20_000;

export const OVER_MONTHLY_BUDGET =
  "The deployment has used its monthly budget. Raise SANDLOFT_MONTHLY_BUDGET_USD to go on.";

/** Keeps the Registry, if there is one, up to date with this sandbox. It is never on the path of a command. */
export class Reporter {
  /** The deployment has used its monthly budget. */
  overBudget = false;
  readonly #lock = new Lock();
  /** What the Registry last acknowledged, of all that it must hear at once. */
  #heard: string | undefined;
  #pending: Promise<void> | undefined;

  constructor(
    private readonly objectId: string,
    private readonly env: unknown,
    private readonly parts: Pick<Parts, "records" | "events" | "activity" | "meter" | "tokens">,
  ) {}

  /** Resolves when the Registry knows the present, or when a retry is on the alarm. */
  flush(force = false): Promise<void> {
    if (force) this.#heard = undefined;
    if (!Object(this.env).Registry) return Promise.resolve();
    this.#pending ??= this.#lock.run(async () => {
      this.#pending = undefined;
      const record = this.parts.records.live;
      if (!record || this.#heard === this.#news(record)) return;
      await this.#send(record, false).catch((error) => {
        console.error(`The Registry missed a report: ${messageOf(error)}`);
        // Set first, so that storing the retry is not itself news.
        this.#heard = this.#news(record);
        this.parts.records.update({ reportAt: Date.now() + RETRY_MS });
      });
    });
    return this.#pending;
  }

  /** Call it when the record has changed. */
  notice(): void {
    const record = this.parts.records.live;
    if (!record || !Object(this.env).Registry) return;
    if (this.#heard !== this.#news(record)) void this.flush();
  }

  /** Takes one of the deployment's running places, and calls `begin` before any other report can give it back. */
  async acquire(begin: () => void): Promise<void> {
    variablesOf(this.env);
    await this.#lock.run(async () => {
      const { refusal } = await this.#send({ ...this.parts.records.current, state: "starting" }, true).catch(
        (error) => {
          throw new SandloftError("CONTAINER_UNAVAILABLE", `The Registry did not answer: ${messageOf(error)}`, {
            retryable: true,
          });
        },
      );
      if (refusal) {
        const context = refusal.code === "TOO_MANY_RUNNING" ? { retryable: true, retryAfterSeconds: 5 } : undefined;
        throw new SandloftError(refusal.code, refusal.message, context);
      }
      begin();
    });
  }

  /** The last report. It throws, since a sandbox that is wiped first would stay listed and take its costs along. */
  async farewell(): Promise<void> {
    await this.#lock.run(async () => {
      const record = this.parts.records.stored;
      if (record) await this.#send(record, false);
      this.#heard = undefined;
    });
  }

  #news({ state, settings, pooled, createdAt, e2b, signingKey }: SandboxRecord): string {
    const { labels, expiresAt, image, size, sleepAfter, destroyAfter, keepAlive } = settings;
    const timing = [sleepAfter, destroyAfter, keepAlive];
    return JSON.stringify([
      state,
      labels,
      expiresAt,
      image,
      size,
      timing,
      pooled,
      createdAt,
      e2b && signingKey,
      this.parts.events.news,
    ]);
  }

  async #send(record: SandboxRecord, starting: boolean): Promise<Standing> {
    const registry = registryOf(this.env);
    if (!registry) return {};
    const { records, meter } = this.parts;
    const report = this.#report(record);
    const news = this.#news(record);
    const error = (): Error => new Error(`No answer in ${ANSWER_MS / 1000} s.`);
    const standing = await within({ ms: ANSWER_MS, error }, () => registry.report(report, starting));
    const { shareUsd = Number.POSITIVE_INFINITY } = standing;
    const runningMs = Math.min(LIMITS.reportEveryMs, meter.msToSpend(shareUsd));
    this.overBudget = shareUsd <= 0;
    this.#heard = standing.refusal ? undefined : news;
    records.update({
      reportAt: Date.now() + (record.state === "asleep" || standing.refusal ? ASLEEP_EVERY_MS : runningMs),
      reportedSeq: report.events.at(-1)?.seq ?? record.reportedSeq,
    });
    return standing;
  }

  #report(record: SandboxRecord): Report {
    const { records, events, activity, meter, tokens } = this.parts;
    const { id, state, createdAt, pooled, doomed, e2b } = record;
    const { expiresAt, image, size, labels } = records.settings;
    const { lastActiveAt } = activity;
    const { sleepAt, destroyAt } = deadlinesOf(record, records.settings, lastActiveAt);
    const times = {
      createdAt: iso(createdAt),
      lastActiveAt: iso(lastActiveAt),
      sleepAt: isoOrNull(sleepAt),
      destroyAt: isoOrNull(destroyAt),
    };
    return {
      objectId: this.objectId,
      incarnation: record.incarnation ?? String(createdAt),
      summary: { id, state, ...times, expiresAt, storedBytes: records.store.storedBytes, image, size, labels },
      usage: totalAt(meter.reading, Date.now()),
      unclaimed: meter.reading.unclaimed,
      events: pooled ? [] : events.since(record.reportedSeq ?? 0),
      pooled,
      gone: doomed,
      e2b: e2b && { ...e2b, token: tokens.forE2b.token },
    };
  }
}
