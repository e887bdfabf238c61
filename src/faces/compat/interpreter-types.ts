// The shapes of the 0.x interpreter. What Sandloft adds to one is marked.
import type { Display } from "../../protocol/code.ts";
import type { Variables } from "./types.ts";

export type { Chart as ChartData } from "../../protocol/code.ts";

export type CodeLanguage =
  "python" | "python3" | "javascript" | "js" | "node" | "typescript" | "ts" | "bash" | (string & {});

export interface CodeContext {
  readonly id: string;
  readonly language: string;
  readonly cwd: string;
  readonly createdAt: Date;
  readonly lastUsed: Date;
}

export interface CreateContextOptions {
  language?: CodeLanguage;
  cwd?: string;
  envVars?: Variables;
  /** For each cell that sets none. */
  timeout?: number;
  /** Added: a Python context's variables outlast a sleep. */
  keepVariables?: boolean;
}

export interface OutputMessage {
  text: string;
  timestamp: number;
}

export interface ResultData extends Omit<Display, "main"> {
  /** Added: it is the value of the last expression. */
  isMainResult: boolean;
}

export interface Result extends ResultData {
  formats(): string[];
}

export interface ExecutionError {
  name: string;
  message: string;
  traceback: string[];
  lineNumber?: number;
}

export interface ExecutionCallbacks {
  onStdout?: (output: OutputMessage) => unknown;
  onStderr?: (output: OutputMessage) => unknown;
  onResult?: (result: Result) => unknown;
  onError?: (error: ExecutionError) => unknown;
}

export interface RunCodeOptions extends ExecutionCallbacks {
  context?: Pick<CodeContext, "id">;
  language?: CodeLanguage;
  envVars?: Variables;
  timeout?: number;
  signal?: AbortSignal;
}

/** Added. */
interface Losses {
  truncated?: boolean;
  /** Why the context lost its variables, if it did. */
  reset?: string;
}

export interface ExecutionResult extends Losses {
  code: string;
  logs: { stdout: string[]; stderr: string[] };
  results: ResultData[];
  error?: ExecutionError;
  executionCount?: number;
}

export type ExecutionEvent =
  | { type: "stdout" | "stderr"; text: string }
  | ({ type: "result" } & ResultData)
  | ({ type: "execution_complete"; execution_count: number } & Losses)
  | ({ type: "error"; ename: string; evalue: string; traceback: string[] } & Losses);
