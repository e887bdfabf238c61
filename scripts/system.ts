import { createInterface } from "node:readline/promises";
import { SetupError, say, which } from "./common.mjs";
import { type Command, runOrFail, stopRequested } from "./process.ts";

export const isRoot: boolean = process.getuid?.() === 0;

async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const prompt = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  try {
    return /^y/i.test(await prompt.question(`${question} [y/N] `, { signal: stopRequested }));
  } finally {
    prompt.close();
  }
}

/** Installs the Debian package of each program that is not on PATH: at once as root, otherwise after asking. */
export async function requirePrograms(purpose: string, packageByProgram: Record<string, string>): Promise<void> {
  const missing = Object.keys(packageByProgram).filter((program) => !which(program));
  if (missing.length === 0) return;
  const need = `${purpose} needs ${missing.join(", ")} on PATH.`;
  if (!which("apt-get")) throw new SetupError(`${need} Install with your system's package manager, then try again.`);

  const packages = [...new Set(missing.map((program) => packageByProgram[program]))].join(" ");
  const remedy = `sudo apt-get update && sudo apt-get install --no-install-recommends ${packages}`;
  if (!isRoot && !(which("sudo") && (await confirm(`${need} Install ${packages} with sudo?`)))) {
    throw new SetupError(`${need} Run: ${remedy}`);
  }
  say(`Installing system packages: ${packages}`);
  // One unreachable third-party source fails the update, though the lists that matter are fresh.
  const script =
    "apt-get update -qq; DEBIAN_FRONTEND=noninteractive " +
    `apt-get install -y -qq -o DPkg::Lock::Timeout=300 --no-install-recommends ${packages} >/dev/null`;
  const command: Command = isRoot ? ["sh", "-c", script] : ["sudo", "sh", "-c", script];
  await runOrFail(command, `${need} The install failed. Run: ${remedy}`);
}
