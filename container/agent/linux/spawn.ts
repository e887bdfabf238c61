import { openSync, readFileSync, writeSync } from "node:fs";
import { constants } from "node:os";
import type { Subprocess } from "bun";
import { libc } from "./libc.ts";
import { type Mark, setMark } from "./marks.ts";

const PRIO_PGRP = 1;
/** Enough that the agent still answers while commands use every core. */
const NICENESS = 10;

const OOM_SCORE = "/proc/self/oom_score_adj";
const ownScore = readFileSync(OOM_SCORE, "latin1");
const scoreFile = openSync(OOM_SCORE, "w");

type Options = Omit<Bun.Spawn.SpawnOptions<Bun.Spawn.Writable, Bun.Spawn.Readable, Bun.Spawn.Readable>, "detached">;

/**
 * Starts a user's process in a session of its own: marked, behind the agent for the CPU, and ahead of
 * it for the out-of-memory killer. The agent wears the mark and the score for the moment of the fork,
 * since a child that got them afterwards could already have children without.
 */
export function spawnMarked(argv: string[], mark: Mark, options: Options): Subprocess {
  setMark(0, mark);
  writeSync(scoreFile, "1000");
  try {
    const child = Bun.spawn(argv, { ...options, detached: true });
    libc.setpriority(PRIO_PGRP, child.pid, NICENESS);
    return child;
  } finally {
    writeSync(scoreFile, ownScore);
    setMark(0, undefined);
  }
}

/** The code that a shell would give: 128 + n after signal n. */
export async function exitCodeOf(child: Subprocess): Promise<number> {
  const code = await child.exited;
  const signal = typeof child.signalCode === "string" ? constants.signals[child.signalCode] : child.signalCode;
  return signal ? 128 + signal : code;
}
