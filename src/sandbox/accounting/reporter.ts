import type { ReportReply, SandboxReport } from "../../contracts/fleet.ts";
import type { Host } from "../../contracts/host.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import type { State } from "../../protocol/control.ts";
import { messageOf, SandloftError, unavailable } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { Lock } from "../../protocol/lock.ts";
import { settingsWith } from "../../protocol/setting-effects.ts";
import { within } from "../../protocol/waiting.ts";
import type { Activity } from "../state/activity.ts";
import { describeTimes } from "../state/deadlines.ts";
import type { Events } from "../state/events.ts";
import { totalAt } from "../state/reading.ts";
import type { SandboxRecord } from "../state/record.ts";
import { shownState } from "../state/record.ts";
import type { RecordView, Writer } from "../state/records.ts";
import type { Tokens } from "../state/tokens.ts";
import type { Meter } from "./meter.ts";

/** A sleeper reports too, since its storage costs money, and since the Registry may have missed something. */
const ASLEEP_EVERY_MS = 24 * 3_600_000;
const RETRY_MS = 5000;
const ANSWER_MS = 20_000;
/** A sandbox whose tenant does not exist lasts this long, so that the call which found that out can say so. */
const ORPHAN_MS = 2000;

interface Sources {
  records: RecordView;
  events: Events;
  activity: Activity;
  meter: Meter;
  tokens: Tokens;
  facets: Host["facets"];
}

/** Keeps the Registry, if there is one, up to date with this sandbox. It is never on the path of a command. */
export class Reporter {
  readonly #lock = new Lock();
  /** What the Registry last acknowledged, of all that it must hear at once. */
  #heard: string | undefined;
  #pending: Promise<void> | undefined;
  #serial = 0;
  #overBudget: string | undefined;
  /** The Registry has said that its tenant does not exist. */
  orphanedAt: number | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly write: Writer<"report">,
    private readonly platform: Pick<SandboxPlatform, "objectId" | "clock" | "fleet">,
  ) {}

  /** The error for a call while the deployment or the tenant has used its monthly budget, as of the last report. */
  get refusal(): SandloftError | undefined {
    return this.#overBudget === undefined ? undefined : new SandloftError("BUDGET_EXCEEDED", this.#overBudget);
  }

  /** Resolves when the Registry knows the present, or when a retry is on the alarm. */
  flush(): Promise<void> {
    if (!this.platform.fleet) return Promise.resolve();
    this.#pending ??= this.#lock.run(async () => {
      this.#pending = undefined;
      const record = this.sources.records.live;
      if (!record || this.#heard === this.#news(record)) return;
      await this.#send(record, false).catch((error) => {
        console.error(`The Registry missed a report: ${messageOf(error)}`);
        // Storing the retry changes the record, which would send the report again at once if it still counted as news.
        const { live } = this.sources.records;
        this.#heard = live && this.#news(live);
        this.#dueAt(this.platform.clock.now() + RETRY_MS);
      });
    });
    return this.#pending;
  }

  /** Reports even if nothing has changed, which renews the running place and brings the costs up to date. */
  renew(): Promise<void> {
    this.#heard = undefined;
    if (!this.platform.fleet) this.#dueAt(undefined);
    return this.flush();
  }

  /** Call it when the record has changed. */
  notice(): void {
    const record = this.platform.fleet && this.sources.records.live;
    if (record && this.#heard !== this.#news(record)) void this.flush();
  }

  /** The events begin again, as they do when a warm sandbox is claimed. */
  forgetEvents(): void {
    this.write({ ...this.sources.records.current.report, eventSeq: 0 });
  }

  /** Takes one of the deployment's running places, and calls `begin` before any other report can give it back. */
  async acquire(begin: () => void): Promise<void> {
    await this.#lock.run(async () => {
      const { refusal } = await this.#send(this.sources.records.current, true).catch((error) => {
        // The Registry may have given the place, and must hear that it was not taken.
        this.#heard = undefined;
        this.#dueAt(this.platform.clock.now() + RETRY_MS);
        throw unavailable(`The Registry did not answer: ${messageOf(error)}`);
      });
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
      const record = this.sources.records.stored;
      try {
        if (record) await this.#send(record, false);
      } catch (error) {
        const message = "The sandbox has stopped, and its storage is deleted once the Registry has heard of that";
        throw unavailable(`${message}, which failed for now: ${messageOf(error)}`);
      }
      this.#heard = undefined;
    });
  }

  #dueAt(dueAt: number | undefined): void {
    const report = this.sources.records.stored?.report;
    if (report) this.write({ ...report, dueAt });
  }

  #news({ run, settings, identity, face, signingKey }: SandboxRecord, state = shownState(run)): string {
    const forFace = face && [face, signingKey];
    const { events, meter } = this.sources;
    return JSON.stringify([
      state,
      settingsWith("reported", settings),
      identity,
      forFace,
      events.news,
      meter.overBudget,
    ]);
  }

  async #send(record: SandboxRecord, starting: boolean): Promise<ReportReply> {
    const { fleet, clock } = this.platform;
    if (!fleet) return {};
    const state = starting ? "starting" : shownState(record.run);
    const report = this.#report(record, state);
    const news = this.#news(record, state);
    const error = (): Error => new Error(`No answer in ${ANSWER_MS / 1000} s.`);
    const reply = await within(clock, { ms: ANSWER_MS, error }, () => fleet.report(report, starting));
    const { shareUsd = Number.POSITIVE_INFINITY, refusal } = reply;
    const asleep = state === "asleep" || refusal;
    const nextMs = asleep ? ASLEEP_EVERY_MS : Math.min(LIMITS.reportEveryMs, this.sources.meter.msToSpend(shareUsd));
    this.#overBudget = shareUsd <= 0 ? (reply.overBudget ?? "The monthly budget is used up.") : undefined;
    // An older one stays, since it may be the Registry that has lost the tenant. A real deletion evicts it.
    const isNew = clock.now() - record.identity.createdAt < ANSWER_MS;
    this.orphanedAt =
      reply.orphaned && isNew && !report.gone ? (this.orphanedAt ?? clock.now() + ORPHAN_MS) : undefined;
    // The record of a sandbox that is about to start still says "asleep", so it stays news until `begin` has run.
    this.#heard = refusal ? undefined : news;
    const latest = this.sources.records.stored;
    // A claim from the pool may have begun the events again meanwhile.
    const sameEvents = latest?.identity === record.identity;
    const eventSeq = (sameEvents && report.events.at(-1)?.seq) || (latest?.report.eventSeq ?? 0);
    this.write({ dueAt: clock.now() + nextMs, eventSeq });
    return reply;
  }

  #report(record: SandboxRecord, state: State): SandboxReport {
    const { records, events, activity, tokens, facets } = this.sources;
    const { id, tenant, identity, face, meter } = record;
    const { expiresAt, image, size, labels } = records.settings;
    const now = this.platform.clock.now();
    const times = describeTimes(record, records.settings, activity.lastActiveAt);
    // From the time, so that it goes on rising in the next instance with no row to store it.
    this.#serial = Math.max(this.#serial + 1, now * 1000);
    return {
      objectId: this.platform.objectId,
      incarnation: identity.incarnation,
      serial: this.#serial,
      summary: {
        id,
        tenant,
        state,
        ...times,
        expiresAt,
        storedBytes: records.store.storedBytes,
        image,
        size,
        labels,
        overBudget: this.sources.meter.overBudget,
      },
      usage: totalAt(meter, now),
      unclaimed: meter.unclaimed,
      events: identity.pooled ? [] : events.since(record.report.eventSeq),
      pooled: identity.pooled,
      gone: records.live ? undefined : true,
      face: face && { ...face, group: facets[face.name]?.group(face.facts) ?? "", token: tokens.lasting.owner },
    };
  }
}
