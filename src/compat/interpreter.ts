import type { Language } from "../protocol/code.ts";
import { type CellError, type CellOutcome, type ContextInfo, type Display, languageOf } from "../protocol/code.ts";
import { core } from "../sandbox/object.ts";
import type { CellInput } from "../sdk/sandbox.ts";
import { inside } from "./container.ts";
import { SandboxSecurityError } from "./errors.ts";
import { withFormats } from "./handles.ts";
import type * as I from "./interpreter-types.ts";
import { definedOnly } from "./scope.ts";
import { eventStream } from "./streams.ts";
import { makeError } from "./translate.ts";
import { WorkspaceBase } from "./workspace.ts";

function checkedLanguage(name: string): Language {
  const language = languageOf(String(name));
  if (language) return language;
  const message = `Unsupported language '${name}'. Supported languages: python, javascript, typescript`;
  throw makeError(SandboxSecurityError, "INVALID_LANGUAGE", 400, message);
}

function contextOf({ id, language, cwd, createdAt, lastUsedAt }: ContextInfo): I.CodeContext {
  return { id, language, cwd, createdAt: new Date(createdAt), lastUsed: new Date(lastUsedAt) };
}

function resultOf({ main, ...forms }: Display): I.ResultData {
  return { ...forms, isMainResult: main };
}

function errorOf({ line, ...error }: CellError): I.ExecutionError {
  return { ...error, lineNumber: line };
}

/** The code interpreter's methods. */
export class InterpreterBase<Env = unknown> extends WorkspaceBase<Env> {
  async createCodeContext(options: I.CreateContextOptions = {}): Promise<I.CodeContext> {
    const { language = "python", cwd, envVars, timeout } = options;
    const input = {
      language: checkedLanguage(language),
      cwd,
      env: definedOnly(envVars),
      timeoutMs: timeout || undefined,
    };
    return contextOf(await this[inside].api.call("createContext", input));
  }

  async listCodeContexts(): Promise<I.CodeContext[]> {
    return this[core].contexts.list().map(contextOf);
  }

  deleteCodeContext(contextId: string): Promise<void> {
    return this[inside].api.call("deleteContext", { id: contextId });
  }

  /** Code that throws, times out or is aborted resolves too, with its output so far and an `error`. */
  async runCode(code: string, options: I.RunCodeOptions = {}): Promise<I.ExecutionResult> {
    const { api } = this[inside];
    const { onStdout, onStderr, onResult, onError, signal } = options;
    const input = this.#cell(code, options);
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

  async runCodeStream(code: string, options: I.RunCodeOptions = {}): Promise<ReadableStream<Uint8Array>> {
    const source = await this[inside].api.streamCode(this.#cell(code, options), options.signal);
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

  /** With no context, 0.x takes the first that there is of the language. */
  #cell(code: string, { context, language, envVars, timeout }: I.RunCodeOptions): CellInput {
    const named = language === undefined ? undefined : checkedLanguage(language);
    const id = context?.id ?? this[core].contexts.list().find((each) => each.language === (named ?? "python"))?.id;
    return { code, context: id, language: named, env: definedOnly(envVars), timeoutMs: timeout || undefined };
  }
}

/** The interpreter's methods alone, as 0.x exported them. */
export class CodeInterpreter {
  constructor(private readonly sandbox: Pick<InterpreterBase, keyof CodeInterpreter>) {}

  createCodeContext(options?: I.CreateContextOptions): Promise<I.CodeContext> {
    return this.sandbox.createCodeContext(options);
  }

  runCode(code: string, options?: I.RunCodeOptions): Promise<I.ExecutionResult> {
    return this.sandbox.runCode(code, options);
  }

  runCodeStream(code: string, options?: I.RunCodeOptions): Promise<ReadableStream<Uint8Array>> {
    return this.sandbox.runCodeStream(code, options);
  }

  listCodeContexts(): Promise<I.CodeContext[]> {
    return this.sandbox.listCodeContexts();
  }

  deleteCodeContext(contextId: string): Promise<void> {
    return this.sandbox.deleteCodeContext(contextId);
  }
}
