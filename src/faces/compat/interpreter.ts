import type * as I from "./interpreter-types.ts";
import type { Sandbox } from "./sandbox.ts";

/** The interpreter's methods alone, as 0.x exported them. */
export class CodeInterpreter {
  constructor(private readonly sandbox: Pick<Sandbox, keyof CodeInterpreter>) {}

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
