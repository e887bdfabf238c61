// Commands as a user would run them: outside the checkout, and with nothing of the test run in their environment.
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { packageRoot } from "../../../scripts/common.mjs";
import { attempt, type Command, type Env } from "../../../scripts/process.ts";

const OF_THIS_RUN =
  /^(npm_(package_|lifecycle_|command|config_local_prefix)|VITEST|GIT_|(NODE_(ENV|PATH)|TEST|PORT|FORCE_COLOR)$)/;

export const userEnv: Env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_THIS_RUN.test(name))),
  // The Node that `npm test` was started with comes first, so an old one has to find a current one as a user's would.
  PATH: [
    dirname(process.env.npm_node_execpath ?? process.execPath),
    ...(process.env.PATH ?? "").split(delimiter).filter((dir) => !dir.startsWith(join(packageRoot, "node_modules"))),
  ].join(delimiter),
  NO_COLOR: "1",
  WRANGLER_SEND_METRICS: "false",
};

/** Runs a command that must succeed, and gives its stdout. */
export async function succeed(cwd: string, ...command: Command): Promise<string> {
  const { ok, stdout, stderr } = await attempt(command, { cwd, env: userEnv, timeout: 480_000 });
  if (!ok) throw new Error(`\`${command.join(" ")}\` failed in ${cwd}:\n${stdout}${stderr}`);
  return stdout;
}

export class Scratch {
  readonly dir: string = realpathSync(mkdtempSync(join(tmpdir(), "sandloft-package-")));

  folder(name: string): string {
    const dir = join(this.dir, name);
    mkdirSync(dir, { recursive: true });
    return dir;
  }

  remove(): void {
    rmSync(this.dir, { recursive: true, force: true });
  }
}
