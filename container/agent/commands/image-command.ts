import { constants, fchmodSync, fstatSync, writeFile } from "node:fs";
import { messageOf } from "../../../src/protocol/errors.ts";
import type { Environment } from "../environment.ts";
import { openWithoutBlocking, pipe, readAll } from "../linux/descriptors.ts";
import { type Mark, newMark, newScope } from "../linux/marks.ts";
import { endAll, type Selector, signalAll } from "../linux/signals.ts";
import { exitCodeOf, spawnMarked } from "../linux/spawn.ts";
import { holdMark } from "./job.ts";
import { KILL_GRACE_MS } from "./process.ts";

/**
 * A descriptor that leads to one of the agent's own, and that a program can open again as /dev/stdout, as nginx does.
 * On Cloudflare the agent's is a socket, which cannot be opened so.
 */
function reopenable(own: number): number {
  if (!fstatSync(own).isSocket()) return own;
  const [readEnd, writeEnd] = pipe();
  // The program may have become another user by then.
  fchmodSync(writeEnd, 0o666);
  void relay(readEnd, own);
  return writeEnd;
}

async function relay(from: number, to: number): Promise<void> {
  for await (const bytes of readAll(openWithoutBlocking(from, constants.O_RDONLY))) {
    // A log that nobody takes must not stop the program.
    await new Promise((done) => writeFile(to, bytes, done));
  }
}

/** The image's CMD, which runs once the files are back. */
export class ImageCommand {
  /** Of the run that is meant to be going on. */
  #mark: Mark | undefined;
  #output: [stdout: number, stderr: number] | undefined;

  constructor(
    private readonly argv: string[],
    private readonly environment: Environment,
    private readonly onFailure: (exitCode: number) => void,
  ) {}

  start(): void {
    if (this.argv.length === 0) return;
    this.#output ??= [reopenable(1), reopenable(2)];
    const mark = newMark(newScope());
    this.#mark = mark;
    try {
      const child = spawnMarked(this.argv, mark, {
        env: this.environment.variables,
        stdio: ["ignore", ...this.#output],
      });
      holdMark(mark, child.exited, "the image's CMD");
      void exitCodeOf(child).then((exitCode) => {
        if (exitCode !== 0 && this.#mark === mark) this.onFailure(exitCode);
      });
    } catch (error) {
      console.error(`The image's CMD could not start: ${messageOf(error)}`);
      this.onFailure(127);
    }
  }

  /** Ends it, with any daemon that it left behind. Says whether there was anything to end. */
  async stop(): Promise<boolean> {
    const stopping = this.#mark;
    const owns: Selector = ({ mark }) => mark === stopping;
    if (stopping === undefined || signalAll(owns, 0) === 0) return false;
    this.#mark = undefined;
    await endAll(owns, KILL_GRACE_MS);
    return true;
  }
}
