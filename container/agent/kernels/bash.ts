import { shellWord } from "../../../src/protocol/commands.ts";
import { Session } from "../commands/sessions.ts";
import type { Environment, Variables } from "../environment.ts";
import type { Ending, Interpreter, Listener } from "./kernel.ts";
import type { CellRequest } from "./wire.ts";

/** Runs cells in a session of its own, which no command can name. */
export class Bash implements Interpreter {
  readonly ready = Promise.resolve();
  death: string | undefined;
  variables: Variables;
  readonly #session: Session;
  #umask: number | undefined;

  constructor(environment: Environment) {
    this.variables = environment.variables;
    this.#session = new Session("cells", environment, {});
  }

  async run(
    { code, cwd, env, borrowed, umask }: CellRequest,
    listener: Listener,
    signal: AbortSignal,
  ): Promise<Ending> {
    const sink = (type: "stdout" | "stderr", bytes: Uint8Array): ReturnType<Listener> => listener({ type, bytes });
    const setup = [
      ...(cwd === undefined ? [] : [`cd -- ${shellWord(cwd)}`]),
      ...(umask === this.#umask ? [] : [`umask ${(umask ?? 0o022).toString(8)}`]),
    ];
    this.#umask = umask;
    this.#session.setEnv(env);
    try {
      if (setup.length > 0) await this.#session.run({ command: setup.join("; ") }, { sink });
      const command = code.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
      const { exitCode } = await this.#session.run({ command, env: borrowed }, { sink, signal });
      if (exitCode === 0) return {};
      return { error: { name: "ExitError", message: `The last command exited with code ${exitCode}.`, traceback: [] } };
    } catch (error) {
      if (this.death === undefined) throw error;
      return { death: this.death };
    }
  }

  end(reason: string): Promise<void> {
    this.death ??= reason;
    return this.#session.end();
  }
}
