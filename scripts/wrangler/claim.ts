// A project is served by one run at a time.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { SetupError } from "../common.mjs";
import { attempt } from "../process.ts";
import type { Project } from "../project.ts";
import { endGroup } from "./start.ts";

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
    if (wrangler && (await isAlive(wrangler))) await endGroup(wrangler.pid, async () => !(await isAlive(wrangler)));
  }
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify({ port: project.port, owner: await identify(process.pid) } satisfies Claim));
  return () => rmSync(file, { force: true });
}

/** Adds the wrangler to the claim, so that the next run can end it if this one and its watchdog are both killed. */
export async function noteWrangler(project: Project, pid: number): Promise<void> {
  const claim: Claim = { port: project.port, owner: await identify(process.pid), wrangler: await identify(pid) };
  writeFileSync(claimFile(project), JSON.stringify(claim));
}
