// `sandloft/openai`: a sandbox behind the shell and patch tools of `@openai/agents`.
import type { ApplyPatchOperation, ApplyPatchResult, ShellAction, ShellResult } from "@openai/agents";
import { applyDiff } from "@openai/agents";
import { messageOf } from "../../protocol/errors.ts";
import { parentOf } from "../../protocol/manifest.ts";
import { isWithin, tidied } from "../../protocol/paths.ts";
import { WORKSPACE } from "../../protocol/wire.ts";
import type { Sandbox } from "./sandbox.ts";

export interface CommandResult {
  command: string;
  stdout: string;
  stderr: string;
  /** Null after a timeout. */
  exitCode: number | null;
  timestamp: number;
}

export interface FileOperationResult {
  operation: "create" | "update" | "delete";
  path: string;
  status: "completed" | "failed";
  output: string;
  error?: string;
  timestamp: number;
}

export class Shell {
  results: CommandResult[] = [];

  constructor(private readonly sandbox: Pick<Sandbox, "exec">) {}

  /** In order. Only a timeout ends the list early. */
  async run({ commands, timeoutMs }: ShellAction): Promise<ShellResult> {
    const output: ShellResult["output"] = [];
    for (const command of commands) {
      const { stdout, stderr, exitCode } = await this.sandbox
        .exec(command, { cwd: WORKSPACE, timeout: timeoutMs })
        .catch((error) => ({
          stdout: String(error.stdout ?? ""),
          stderr: String(error.stderr || messageOf(error)),
          exitCode: error.context?.timedOut ? null : Number(error.exitCode ?? 1),
        }));
      this.results.push({ command, stdout, stderr, exitCode, timestamp: Date.now() });
      output.push({
        command,
        stdout,
        stderr,
        outcome: exitCode === null ? { type: "timeout" } : { type: "exit", exitCode },
      });
      if (exitCode === null) break;
    }
    return { output, providerData: { working_directory: WORKSPACE } };
  }
}

type Operation<Type> = Extract<ApplyPatchOperation, { type: Type }>;
const DONE = { create: "Created", update: "Updated", delete: "Deleted" };

export class Editor {
  results: FileOperationResult[] = [];

  constructor(
    private readonly sandbox: Pick<Sandbox, "mkdir" | "readFile" | "writeFile" | "deleteFile">,
    private readonly root = WORKSPACE,
  ) {}

  createFile({ path, diff }: Operation<"create_file">): Promise<ApplyPatchResult> {
    return this.#record("create", path, async (whole) => {
      await this.sandbox.mkdir(parentOf(whole) || "/", { recursive: true });
      await this.sandbox.writeFile(whole, applyDiff("", diff, "create"));
    });
  }

  updateFile({ path, diff }: Operation<"update_file">): Promise<ApplyPatchResult> {
    return this.#record("update", path, async (whole) => {
      const { content } = await this.sandbox.readFile(whole, { encoding: "utf-8" });
      await this.sandbox.writeFile(whole, applyDiff(content, diff));
    });
  }

  deleteFile({ path }: Operation<"delete_file">): Promise<ApplyPatchResult> {
    return this.#record("delete", path, (whole) => this.sandbox.deleteFile(whole));
  }

  async #record(
    operation: FileOperationResult["operation"],
    path: string,
    work: (whole: string) => Promise<unknown>,
  ): Promise<ApplyPatchResult> {
    try {
      const root = tidied(this.root);
      const whole = tidied(isWithin(path, root) ? path : `${root}/${path}`);
      if (!isWithin(whole, root)) throw new Error(`${path} is outside ${root}.`);
      await work(whole);
    } catch (error) {
      const message = messageOf(error);
      this.results.push({
        operation,
        path,
        status: "failed",
        output: `Failed to ${operation} ${path}`,
        error: message,
        timestamp: Date.now(),
      });
      throw error;
    }
    const result = { status: "completed", output: `${DONE[operation]} ${path}` } as const;
    this.results.push({ operation, path, ...result, timestamp: Date.now() });
    return result;
  }
}
