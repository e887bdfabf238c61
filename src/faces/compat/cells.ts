// The code interpreter, in the shapes of 0.x.

import type { Language } from "../../protocol/code.ts";
import { type CellError, type CellOutcome, type ContextInfo, type Display, languageOf } from "../../protocol/code.ts";
import type { CellInput, SandboxApi } from "../../sdk/sandbox.ts";
import { SandboxSecurityError } from "./errors.ts";
import { withFormats } from "./handles.ts";
import type * as I from "./interpreter-types.ts";
import { definedOnly } from "./scope.ts";
import { eventStream } from "./streams.ts";
import { makeError } from "./translate.ts";

function checkedLanguage(name: string): Language {
  const language = languageOf(String(name));
  if (language) return language;
  const message = `Unsupported language '${name}'. Supported languages: python, javascript, typescript, bash`;
  throw makeError(SandboxSecurityError, "INVALID_LANGUAGE", 400, message);
}

export function contextOf({ id, language, cwd, createdAt, lastUsedAt }: ContextInfo): I.CodeContext {
  return { id, language, cwd, createdAt: new Date(createdAt), lastUsed: new Date(lastUsedAt) };
}

function resultOf({ main, ...forms }: Display): I.ResultData {
  return { ...forms, isMainResult: main };
}

function errorOf({ line, ...error }: CellError): I.ExecutionError {
  return { ...error, lineNumber: line };
}

export interface Interpreter {
  api: SandboxApi;
  /** Those that there are now, oldest first. */
  contexts: ContextInfo[];
}

/** With no context, 0.x takes the first that there is of the language. */
function cellOf(
  contexts: ContextInfo[],
  code: string,
  { context, language, envVars, timeout }: I.RunCodeOptions,
): CellInput {
  const named = language === undefined ? undefined : checkedLanguage(language);
  const id = context?.id ?? contexts.find((each) => each.language === (named ?? "python"))?.id;
  return { code, context: id, language: named, env: definedOnly(envVars), timeoutMs: timeout || undefined };
}

export async function createCodeContext(api: SandboxApi, options: I.CreateContextOptions): Promise<I.CodeContext> {
  const { language = "python", cwd, envVars, timeout, keepVariables } = options;
  const input = {
    keepVariables,
    language: checkedLanguage(language),
    cwd,
    env: definedOnly(envVars),
    timeoutMs: timeout || undefined,
  };
  return contextOf(await api.call("createContext", input));
}

export async function runCode(
  { api, contexts }: Interpreter,
  code: string,
  options: I.RunCodeOptions,
): Promise<I.ExecutionResult> {
  const { onStdout, onStderr, onResult, onError, signal } = options;
  const input = cellOf(contexts, code, options);
  const cell = await api.runCode(input, {
    signal,
    onEvent:
      (onStdout || onStderr || onResult) &&
      ((event) => {
        if (event.type === "result") return onResult?.(withFormats(resultOf(event.result)));
        if (event.type !== "stdout" && event.type !== "stderr") return undefined;
        return (event.type === "stdout" ? onStdout : onStderr)?.({ text: event.data, timestamp: Date.now() });
      }),
  });
  const { stdout, stderr, results, executionCount, truncated, reset } = cell;
  const error = cell.error && errorOf(cell.error);
  if (error) await onError?.(error);
  const logs = { stdout: stdout ? [stdout] : [], stderr: stderr ? [stderr] : [] };
  return { code, logs, results: results.map(resultOf), error, executionCount, truncated, reset };
}

export async function runCodeStream(
  { api, contexts }: Interpreter,
  code: string,
  options: I.RunCodeOptions,
): Promise<ReadableStream<Uint8Array>> {
  const source = await api.streamCode(cellOf(contexts, code, options), options.signal);
  const last = ({ error, executionCount, truncated, reset }: CellOutcome): I.ExecutionEvent =>
    error
      ? { type: "error", ename: error.name, evalue: error.message, traceback: error.traceback, truncated, reset }
      : { type: "execution_complete", execution_count: executionCount, truncated, reset };
  async function* events(): AsyncGenerator<I.ExecutionEvent | undefined> {
    for await (const event of source) {
      if (!event || event.type === "start") yield undefined;
      else if (event.type === "result") yield { type: "result", metadata: {}, ...resultOf(event.result) };
      else if (event.type === "end") yield last(event);
      else yield { type: event.type, text: event.data };
    }
  }
  return eventStream<I.ExecutionEvent>(
    events(),
    (evalue) => ({ type: "error", ename: "SandboxError", evalue, traceback: [] }),
    source.close,
  );
}
