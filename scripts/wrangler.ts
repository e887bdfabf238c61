// The `wrangler dev` process of one project: one at a time, out of the terminal's reach, and never left behind.
import { spawn } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { SetupError } from "./common.mjs";
import { attempt, type Env, exitCode, signalProcess, waitFor } from "./process.ts";
import type { Project } from "./project.ts";

/** A process, with its start time, since after a crash or a reboot the ID may belong to another. */
interface Identity {
  pid: number;
  started: string;
}

interface Claim {
  port: number;
  owner: Identity;
  wrangler?: Identity;
}

export interface Wrangler {
  exited: Promise<number>;
  stop(): Promise<void>;
}

const claimFile = (project: Project) => join(project.dir, ".wrangler", "sandloft-dev.json");

/** `started` is empty for a process that has ended, even if nobody has collected it yet. */
async function identify(pid: number): Promise<Identity> {
  const env = { ...process.env, LC_ALL: "C", TZ: "UTC" };
  const { stdout } = await attempt(["ps", "-o", "stat=", "-o", "lstart=", "-p", String(pid)], { env });
  return { pid, started: /^[^Z\s]\S*\s+(.+)/.exec(stdout.trim())?.[1] ?? "" };
}

async function isAlive({ pid, started }: Identity): Promise<boolean> {
  return started !== "" && (await identify(pid)).started === started;
}

/** wrangler leads a process group, which also holds workerd and esbuild. */
async function endGroup(leader: Identity): Promise<void> {
  signalProcess(leader.pid, "SIGTERM");
  await waitFor(async () => !(await isAlive(leader)), 10_000);
  signalProcess(-leader.pid, "SIGKILL");
}

/** Marks the project as being served, after ending the wrangler of a run that was killed. Returns the release. */
export async function claimProject(project: Project): Promise<() => void> {
  const file = claimFile(project);
  const text = existsSync(file) && readFileSync(file, "utf8");
  if (text) {
    const { owner, port, wrangler }: Claim = JSON.parse(text);
    if (await isAlive(owner)) {
      throw new SetupError(
        `This project is already being served on port ${port}, by process ${owner.pid}. ` +
          `Use that one, or stop it with: kill ${owner.pid}`,
      );
    }
    if (wrangler && (await isAlive(wrangler))) await endGroup(wrangler);
  }
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify({ port: project.port, owner: await identify(process.pid) } satisfies Claim));
  return () => rmSync(file, { force: true });
}

/** Starts wrangler in a process group of its own, so that it still serves while Ctrl-C is saving the sandboxes. */
export async function startWrangler(project: Project, cwd: string, env: Env): Promise<Wrangler> {
  const child = spawn(process.execPath, [project.wrangler, "dev", ...project.args], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", "inherit", "inherit"],
  });
  const exited = exitCode(child);
  const wrangler = await identify(child.pid as number);
  // If this process is killed, the pipe closes and the shell ends wrangler.
  const watchdog = spawn("sh", ["-c", `read line || kill -s TERM -- -${wrangler.pid}`], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const claim: Claim = { port: project.port, owner: await identify(process.pid), wrangler };
  writeFileSync(claimFile(project), JSON.stringify(claim));
  return {
    exited,
    async stop() {
      await endGroup(wrangler);
      watchdog.stdin.on("error", () => {}).end("\n");
    },
  };
}
