// Users' regular expressions run in a helper process. One that backtracks can take hours, and JavaScriptCore cannot
// interrupt it, even on another thread. A process can be killed, and comes after the agent for the CPU.
import type { Subprocess } from "bun";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { newMark, newScope } from "../linux/marks.ts";
import { spawnMarked } from "../linux/spawn.ts";

export interface Match {
  /** In the whole text. */
  index: number;
  captures: (string | null)[];
  groups?: Record<string, string>;
}

/** Searches share one helper. One that takes longer than this keeps it, and those behind it get a new one. */
const TURN_MS = 100;
const IDLE_MS = 1000;
const SCOPE = newScope();

const HELPER = `process.on("message", ({ source, flags, text }) => {
  const match = new RegExp(source, flags).exec(text);
  process.send({ match: match && { index: match.index, captures: [...match], groups: match.groups } });
});`;

class Helper {
  readonly #child: Subprocess;
  #answer = (_reply: { match: Match | null } | undefined): void => {};

  constructor() {
    // With this variable the agent's own binary is plain Bun, so an image needs nothing more.
    this.#child = spawnMarked([`/proc/${process.pid}/exe`, "--eval", HELPER], newMark(SCOPE), {
      cwd: "/",
      env: { BUN_BE_BUN: "1" },
      stdio: ["ignore", "ignore", "ignore"],
      serialization: "json",
      ipc: (reply) => this.#answer(reply),
    });
    void this.#child.exited.then(() => this.#answer(undefined));
  }

  /** Undefined if the helper ended first. */
  ask({ source, flags }: RegExp, text: string): Promise<{ match: Match | null } | undefined> {
    return new Promise((resolve) => {
      this.#answer = resolve;
      try {
        this.#child.send({ source, flags, text });
      } catch {
        resolve(undefined);
      }
    });
  }

  end(): void {
    this.#child.kill("SIGKILL");
  }
}

let spare: { helper: Helper; timer: Timer } | undefined;
let turn: Promise<unknown> = Promise.resolve();

function takeSpare(): Helper | undefined {
  const taken = spare;
  spare = undefined;
  clearTimeout(taken?.timer);
  return taken?.helper;
}

async function search(pattern: RegExp, text: string, signal: AbortSignal): Promise<Match | undefined> {
  // A helper is a process like any other, and a user's `kill -1` ends it, so one loss is made good.
  for (let tries = 0; tries < 2 && !signal.aborted; tries++) {
    const helper = takeSpare() ?? new Helper();
    const end = (): void => helper.end();
    signal.addEventListener("abort", end);
    const reply = await helper.ask(pattern, text);
    signal.removeEventListener("abort", end);
    if (!reply) continue;
    takeSpare()?.end();
    spare = { helper, timer: setTimeout(() => takeSpare()?.end(), IDLE_MS) };
    return reply.match ?? undefined;
  }
  if (signal.aborted) return undefined;
  throw new SandloftError("OPERATION_INTERRUPTED", `The search for ${pattern} was killed, perhaps for lack of memory.`);
}

/** The first match, found without holding up the agent. An abort ends the search, which then gives nothing. */
export function firstMatch(pattern: RegExp, text: string, signal: AbortSignal): Promise<Match | undefined> {
  const before = turn;
  const result = before.then(() => search(pattern, text, signal));
  turn = before.then(() => Promise.race([result.catch(() => {}), Bun.sleep(TURN_MS)]));
  return result;
}
