// A `wrangler dev` process that is out of the terminal's reach, and never outlives the process that started it.
import { spawn } from "node:child_process";
import { dirname, extname, join } from "node:path";
import { type Env, exitCode, signalProcess, waitFor } from "../process.ts";

export interface Wrangler {
  /** It leads a process group, which also holds workerd and esbuild. */
  pid: number;
  exited: Promise<number>;
  stop(): Promise<void>;
}

export interface WranglerOptions {
  /** The path of wrangler's command. */
  bin: string;
  /** What follows `wrangler dev`. */
  args: string[];
  cwd: string;
  env: Env;
  /** A file descriptor. The default is this process's own output. */
  output?: number;
}

/** wrangler records a trace of each request for its local explorer, which slows every call. */
export const WITHOUT_TRACING = { X_LOCAL_OBSERVABILITY: "false" };

const GRACE_SECONDS = 10;
// TypeScript in a checkout, and JavaScript in the package.
const MAIN = join(import.meta.dirname, `main${extname(import.meta.filename)}`);

/** The whole group is signalled at once: an esbuild that outlives wrangler prints a dump of its goroutines. */
export async function endGroup(leader: number, hasEnded: () => boolean | Promise<boolean>): Promise<void> {
  signalProcess(-leader, "SIGTERM");
  await waitFor(hasEnded, GRACE_SECONDS * 1000);
  signalProcess(-leader, "SIGKILL");
}

/** Starts wrangler in a process group of its own, so that it still serves while Ctrl-C is saving the sandboxes. */
export function startWrangler({ bin, args, cwd, env, output }: WranglerOptions): Wrangler {
  const child = spawn(process.execPath, ["--no-warnings", MAIN, dirname(dirname(bin)), "dev", ...args], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", output ?? "inherit", output ?? "inherit"],
  });
  const exited = exitCode(child);
  const pid = child.pid as number;
  // However this process ends, the pipe closes, and the shell ends the group.
  const script = `read line && exit; kill -s TERM -- -${pid}
    for second in $(seq ${GRACE_SECONDS}); do sleep 1; kill -s 0 -- -${pid} || exit; done; kill -s KILL -- -${pid}`;
  const watchdog = spawn("sh", ["-c", script], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  let stopped: Promise<void> | undefined;
  const stop = async (): Promise<void> => {
    await endGroup(pid, () => child.exitCode !== null || child.signalCode !== null);
    watchdog.stdin.on("error", () => {}).end("\n");
  };
  return { pid, exited, stop: () => (stopped ??= stop()) };
}
