import { encodeText } from "../protocol/bytes.ts";
import type { ExecInput } from "../protocol/commands.ts";
import { ignoring } from "../protocol/errors.ts";
import type { Env } from "../protocol/fields.ts";
import { MiB } from "../protocol/limits.ts";
import { beginsAtHome, resolveFrom } from "../protocol/paths.ts";
import type { CopyStep, Step } from "../protocol/recipe.ts";
import { WORKSPACE } from "../protocol/wire.ts";
import type { SandboxApi } from "../sdk/sandbox.ts";

/** A step failed by itself, so another try would fail too. */
export class StepFailed extends Error {}

const MAKE_DIRECTORY = '[ -d "$1" ] || install -d -o "$2" -g "$(id -g "$2")" -- "$1"';
const OWN_MEMBERS = `set -o pipefail; gzip -dcf | tar -t --quoting-style=literal | sed 's,^/*,./,' | xargs -rd '\\n' chown -h -- "$1"`;

/** Carries out a recipe's steps in a sandbox. */
export class Steps {
  #cwd = WORKSPACE;
  #user: string | undefined;

  constructor(
    private readonly api: SandboxApi,
    private readonly print: (text: string) => void,
  ) {}

  async take({ run, with: variables, copy, env, expand, workdir, user }: Step): Promise<void> {
    if (run !== undefined) {
      await this.#exec({
        ...(typeof run === "string" ? { command: run } : { argv: run }),
        env: variables,
        user: this.#user,
      });
    } else if (copy) await this.#copy(copy);
    else if (env) await this.#setVariables(expand ? await this.#expanded(env) : env);
    else if (workdir !== undefined) {
      const directory = await this.#resolve(workdir);
      await this.#exec({ argv: ["sh", "-c", MAKE_DIRECTORY, "sh", directory, this.#user ?? "root"] });
      this.#cwd = directory;
    } else {
      this.#user = user === "root" ? undefined : user;
      // A user that does not exist is the fault of this step, and not of the next.
      await this.#exec({ argv: ["true"], user: this.#user, cwd: "/" });
    }
  }

  async #exec(input: ExecInput, stdin?: Uint8Array): Promise<void> {
    for await (const event of await this.api.subscribe("exec", { cwd: this.#cwd, ...input }, stdin)) {
      if (event?.type === "stdout" || event?.type === "stderr") this.print(event.data);
      if (event?.type !== "exit") continue;
      if (event.exitCode === 0) return;
      const memory = event.outOfMemory ? ' It ran out of memory: give the recipe a larger "size".' : "";
      throw new StepFailed(`It exited with code ${event.exitCode}.${memory}`);
    }
    throw this.api.cutShort();
  }

  async #resolve(path: string): Promise<string> {
    if (!beginsAtHome(path)) return resolveFrom(this.#cwd, path);
    const home = await this.api.call("stat", { path: ".", user: this.#user ?? "root" });
    return resolveFrom(home.path, `.${path.slice(1)}`);
  }

  async #copy({ to, name, text, base64, archive, mode, owner }: CopyStep): Promise<void> {
    let path = await this.#resolve(to);
    if (name !== undefined) {
      const found = await this.api.call("stat", { path, follow: true }).catch(ignoring("FILE_NOT_FOUND"));
      if (found?.type === "directory") path = `${path}/${name}`;
    }
    const body = text === undefined ? Uint8Array.fromBase64(base64 ?? archive ?? "") : encodeText(text);
    if (archive === undefined) {
      await this.api.call("writeFile", { path, mode }, { body });
      if (owner) await this.#exec({ argv: ["chown", "--", owner, path] });
    } else {
      await this.api.call("writeArchive", { path }, { body });
      if (owner) await this.#exec({ argv: ["bash", "-c", OWN_MEMBERS, "bash", owner], cwd: path }, body);
    }
  }

  async #setVariables(variables: Env): Promise<void> {
    const { env } = await this.api.call("info", {});
    await this.api.call("update", { env: { ...env, ...variables } });
  }

  async #expanded(variables: Env): Promise<Env> {
    const { stdout } = await this.api.call("exec", { argv: ["/usr/bin/env", "-0"], maxOutputBytes: 2 * MiB });
    const present = new Map(
      stdout.split("\0").map((pair) => [pair.split("=", 1)[0], pair.slice(pair.indexOf("=") + 1)]),
    );
    const expand = (value: string): string =>
      value.replace(/\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})/g, (_, bare, braced) =>
        (bare ?? braced) ? (present.get(bare ?? braced) ?? "") : "$",
      );
    return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value && expand(value)]));
  }
}
