import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, linkSync, mkdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import { createWebSocketStream } from "ws";
import { lineOf } from "../../protocol/commands.ts";
import { sandboxId } from "../../protocol/ids.ts";
import { validate } from "../../protocol/operation.ts";
import { connect, findTarget } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { ownPath, writeOwn } from "../own-files.ts";
import { open } from "../socket.ts";

const SUFFIX = ".sandloft";
const DETAILS = `
With --config it prints an entry for ~/.ssh/config. After that, <id>.sandloft is
a host for ssh, scp, rsync, git and editors. If SANDLOFT_URL is set, it and the
key are stored for them, in a file that only you can read.

Examples:
  sandloft ssh demo
  sandloft ssh demo -L 8080:localhost:8000 -N
  sandloft ssh --config >> ~/.ssh/config
  rsync -a ./data demo.sandloft:`;

/** The path of this user's private key, which is made at first need. */
function ensureKey(): string {
  const [key, draft] = [ownPath("ssh", "key"), ownPath("ssh", `key.${process.pid}`)];
  if (existsSync(key)) return key;
  mkdirSync(ownPath("ssh"), { recursive: true, mode: 0o700 });
  try {
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "sandloft", "-f", draft]);
    linkSync(draft, key);
  } catch (error) {
    if (Object(error).code === "ENOENT") throw new CliError("This needs OpenSSH, and ssh-keygen was not found.");
    // Another connection has made it meanwhile.
    if (!existsSync(key)) throw error;
  } finally {
    for (const file of [draft, `${draft}.pub`]) rmSync(file, { force: true });
  }
  return key;
}

/** As lines of ssh_config. `flags` are for the proxy. */
function settings(...flags: string[]): string[] {
  const literal = (text: string): string => text.replaceAll("%", "%%");
  const self = lineOf({ argv: [process.execPath, realpathSync(process.argv[1] ?? ""), "ssh", "--stdio", ...flags] });
  return [
    "User root",
    `ProxyCommand ${literal(self)} '%n'`,
    `IdentityFile "${literal(ensureKey())}"`,
    "IdentitiesOnly yes",
    `UserKnownHostsFile "${literal(ownPath("ssh", "hosts"))}/%n"`,
    "StrictHostKeyChecking yes",
    "UpdateHostKeys no",
    // What runs in a sandbox is not to use your other keys.
    "ForwardAgent no",
    "ForwardX11 no",
  ];
}

/** An editor starts ssh without the shell's variables. */
function printEntry(host: Host): void {
  const { SANDLOFT_URL, SANDLOFT_TENANT, XDG_STATE_HOME } = process.env;
  const reach = SANDLOFT_URL && { SANDLOFT_URL, SANDLOFT_API_KEY: findTarget(host).apiKey };
  const file = ownPath("ssh", "variables.json");
  writeOwn(file, JSON.stringify({ ...reach, SANDLOFT_TENANT, XDG_STATE_HOME }));
  const lines = settings("--variables", file);
  const inForce = spawnSync("ssh", ["-G", `any${SUFFIX}`], { encoding: "utf8" }).stdout ?? "";
  if (/^forward(agent|x11) (?!no$)/m.test(inForce))
    console.error(
      "Your SSH configuration would let a sandbox use your keys or your display. Put this entry at its top, since ssh takes the first value that it finds.",
    );
  console.log(`\nHost *${SUFFIX}\n${lines.map((line) => `  ${line}`).join("\n")}`);
}

/** ssh's ProxyCommand. It learns the host key over the API, which it trusts, before ssh asks for it. */
async function proxy(host: Host, name: string, variables: string | undefined): Promise<void> {
  if (variables) Object.assign(process.env, JSON.parse(readFileSync(variables, "utf8")));
  const id = validate(sandboxId, name.endsWith(SUFFIX) ? name.slice(0, -SUFFIX.length) : name);
  const publicKey = execFileSync("ssh-keygen", ["-y", "-f", ensureKey()], { encoding: "utf8" }).trim();
  const { port, hostKey } = await connect(host).sandbox(id).api.call("openSsh", { publicKey });
  writeOwn(ownPath("ssh", "hosts", id + SUFFIX), `* ${hostKey}\n`);
  const tunnel = createWebSocketStream(await open(host, id, `/tunnel/${port}`));
  await pipeline(process.stdin, tunnel, process.stdout).catch(() => {});
  process.exit();
}

export function addSsh(program: Command, host: Host): void {
  program
    .command("ssh")
    .description("connect with OpenSSH, waking the sandbox if it sleeps")
    .argument("[id]")
    .argument("[args...]", "ssh's own options, and a command")
    .option("--config", "print an entry for ~/.ssh/config")
    .option("--stdio", "be the ProxyCommand of that entry")
    .option("--variables <file>", "with --stdio: the variables that --config stored")
    .passThroughOptions()
    .addHelpText("after", DETAILS)
    .action(
      async (id: string | undefined, args: string[], flags: { config?: true; stdio?: true; variables?: string }) => {
        if (flags.config && !id) return printEntry(host);
        if (flags.config || !id)
          throw new CliError("Give a sandbox's ID, or else --config, which serves for all of them.");
        if (flags.stdio) return proxy(host, id, flags.variables);
        if (flags.variables) throw new CliError("--variables is only for --stdio.");
        await connect(host).sandbox(id).info();
        const options = settings().flatMap((line) => ["-o", line]);
        const [code] = await once(spawn("ssh", [...options, id + SUFFIX, ...args], { stdio: "inherit" }), "exit");
        process.exitCode = code ?? 255;
      },
    );
}
