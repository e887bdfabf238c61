import { messageOf } from "../../../src/protocol/errors.ts";
import { sameAccess, sameContent } from "../../../src/protocol/manifest.ts";
import { extentsOf } from "../../../src/protocol/manifest-reader.ts";
import type { SaveRequest } from "../../../src/protocol/sync.ts";
import { Pause, type Reach } from "../linux/pause.ts";
import type { Pace } from "../pace.ts";
import { Contents } from "./contents.ts";
import { Draft } from "./draft.ts";
import type { Journal } from "./journal.ts";
import { CLOCK_TICK_MS, type Known } from "./known.ts";
import { Packer, type Placed, retiredChunks, type Send } from "./packer.ts";
import { Round, type Survey } from "./round.ts";
import { treeOf } from "./segments.ts";
import type { Tree } from "./tree.ts";

/** How many rounds may find a change before writers are paused. The first finds what the save is for. */
const PATIENCE = { asked: 3, periodic: 6 };
const MOST_ROUNDS = 10;
/** A round this long is worth repeating for as long as each takes half the time of the last: the pause will be shorter. */
const LONG_ROUND_MS = 20;
const PAUSE_WITHIN_MS = 10_000;
/** Each try that fails to keep the disk still is followed by one that stops more. */
const REACHES: Reach[] = ["running", "lately", "lately", "all"];

export interface Saved {
  /** Its digest is the parent's if nothing changed. */
  tree: Tree;
  filesRead: number;
  rereadBytes: number;
  pausedMs: number;
  missed: number;
}

function neverStill(): Error {
  return new Error(
    `The files could not be copied within a pause of ${PAUSE_WITHIN_MS / 1000} s. Stop what is writing to them, or leave them out with "exclude".`,
  );
}

/** The files that keep changing could not be copied aside, for lack of time or of room. */
export class PauseFailed extends Error {
  constructor(
    cause: unknown,
    readonly pausedMs: number,
  ) {
    super(messageOf(cause), { cause });
  }
}

/** Makes a version of the disk as it was at one instant, and sends the chunks that the parent lacks. */
export class Save {
  readonly #survey: Survey;
  readonly #retired: Set<string>;
  /** What only a full scan led to. */
  readonly #doubted = new Map<string, Known | null>();
  #pausedMs = 0;

  constructor(
    private readonly parent: Tree,
    journal: Journal,
    private readonly pace: Pace,
    private readonly send: Send,
    placed: Placed,
  ) {
    this.#retired = retiredChunks(parent);
    const contents = new Contents(new Packer(parent, this.#retired, send, placed), pace);
    const draft = new Draft(parent, journal.scope, pace, journal);
    this.#survey = {
      draft,
      journal,
      contents,
      readWhileStill: new WeakMap(),
      large: new Set(),
      filesRead: 0,
      rereadBytes: 0,
    };
  }

  async run({ periodic }: Pick<SaveRequest, "periodic">): Promise<Saved> {
    const { draft, journal, contents } = this.#survey;
    try {
      await this.#findInstant(periodic ? "periodic" : "asked");
      await contents.finish(draft.changes.values().flatMap((known) => (known ? [extentsOf(known.entry)] : [])));
    } finally {
      contents.close();
    }
    const tree = await treeOf(draft, journal.scope.selection, this.pace, this.send);
    const { filesRead, rereadBytes, large } = this.#survey;
    journal.large = large;
    return { tree, filesRead, rereadBytes, pausedMs: this.#pausedMs, missed: this.#countMissed() };
  }

  async #findInstant(kind: keyof typeof PATIENCE): Promise<void> {
    let [startedAt, lastMs] = [performance.now(), Number.POSITIVE_INFINITY];
    let round = await this.#firstRound();
    let pause: Pause | undefined;
    for (let [count, disturbed] = [1, 1]; !round.foundNothing; count++) {
      const tookMs = performance.now() - startedAt;
      const shrinking = tookMs > LONG_ROUND_MS && tookMs < lastMs / 2;
      if (count > 1) pause ??= new Pause();
      if (pause && (count >= MOST_ROUNDS || (disturbed >= PATIENCE[kind] && !shrinking))) {
        return this.#whilePaused(pause, round);
      }
      // Once the clock has ticked, a stamp can show that a file stayed as it was. A proof must then follow at once.
      if (count % 2 === 0 && (round.moved === 0 || kind === "periodic")) await Bun.sleep(CLOCK_TICK_MS + 1);
      if (this.pace.due) await this.pace.rest();
      [startedAt, lastMs] = [performance.now(), tookMs];
      round = await this.#nextRound(round);
      if (round.moved > 0) disturbed++;
    }
  }

  async #firstRound(): Promise<Round> {
    const { draft, journal } = this.#survey;
    const round = await new Round(this.#survey).run();
    const doubts = [...journal.doubts].filter((path) => !draft.changes.has(path));
    journal.doubts.clear();
    if (doubts.length > 0) await round.recheck(doubts, false);
    for (const path of doubts) if (draft.changes.has(path)) this.#doubted.set(path, draft.changes.get(path) ?? null);
    // A tree that is left alone stays the version that it is, whatever could be reclaimed.
    if (round.moved > 0 && this.#retired.size > 0) await round.recheck(this.#filesInRetiredChunks(), true);
    return round;
  }

  async #nextRound(earlier: Round, pause?: Pause): Promise<Round> {
    const round = await new Round(this.#survey, pause?.still, earlier).run();
    // The journal has not missed what happened after it was last asked.
    for (const [path, now] of this.#doubted)
      if (round.wasTold(path) || (!now && round.moved > 0)) this.#doubted.delete(path);
    return round;
  }

  #filesInRetiredChunks(): string[] {
    const isRetired = (chunk: string): boolean => this.#retired.has(chunk);
    return this.parent.runs
      .flatMap((run) => (run.uses.keys().some(isRetired) ? run.entries : []))
      .filter((entry) => extentsOf(entry).some((extent) => typeof extent !== "number" && isRetired(extent[1])))
      .map(({ path }) => path)
      .filter((path) => !this.#survey.draft.changes.has(path));
  }

  /** The agent gives way to no call meanwhile, which pauses its own writes too. */
  #whilePaused(pause: Pause, last: Round): Promise<void> {
    return this.pace.withoutRest(PAUSE_WITHIN_MS, neverStill, async () => {
      try {
        for (let [tries, round] = [0, last]; !round.foundNothing; tries++) {
          if (this.pace.due) await this.pace.rest();
          pause.stop(round.writers, REACHES[tries] ?? "all", round.holders.servers);
          // Where there is no journal, only stamps can show that nothing moved.
          if (this.#survey.journal.blind.size > 0 || (tries > 0 && round.moved === 0)) Bun.sleepSync(CLOCK_TICK_MS + 1);
          round = await this.#nextRound(round, pause);
          if (!round.foundNothing) round = await this.#nextRound(round, pause);
        }
      } catch (error) {
        throw new PauseFailed(error, pause.end());
      }
      this.#pausedMs = pause.end();
    });
  }

  #countMissed(): number {
    const { draft } = this.#survey;
    let missed = 0;
    for (const [path, now] of this.#doubted) {
      if (draft.changes.get(path) !== now) continue;
      const before = this.parent.get(path);
      const [a, b] = [before && this.parent.resolve(before).entry, now?.entry];
      const same = a && b && "mode" in a && "mode" in b && sameContent(a, b) && sameAccess(a, b);
      if (!same) missed++;
    }
    return missed;
  }
}
