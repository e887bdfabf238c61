import type { Clock } from "../../contracts/clock.ts";
import { randomName } from "../../protocol/bytes.ts";
import {
  type ContextInfo,
  type ContextSpec,
  type codeOperations,
  kernelOperations,
  type Language,
  languageOf,
} from "../../protocol/code.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Input } from "../../protocol/operation.ts";
import { beginsAtHome, resolveFrom } from "../../protocol/paths.ts";
import { iso } from "../../protocol/time.ts";
import { WORKSPACE } from "../../protocol/wire.ts";
import { Collection } from "../state/collection.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { Forwarder } from "./forwarding.ts";
import type { KeptVariables } from "./kept-variables.ts";
import { dropLongFields } from "./uploads.ts";

interface StoredContext {
  spec: ContextSpec;
  createdAt: number;
  lastUsedAt: number;
  /** It may hold variables. */
  used: boolean;
}

/** How far `lastUsedAt` may lag. A row per cell would cost more than the cell. */
const LAG_MS = 5000;

function describe({ spec: { env: _, ...spec }, createdAt, lastUsedAt }: StoredContext): ContextInfo {
  return { ...spec, createdAt: iso(createdAt), lastUsedAt: iso(lastUsedAt) };
}

/** The interpreter's contexts. Each cell carries its context's description, so the agent needs no setting up. */
export class Contexts {
  readonly #all: Collection<StoredContext>;

  constructor(
    private readonly records: RecordView,
    private readonly forwarder: Forwarder,
    private readonly kept: KeptVariables,
    private readonly clock: Clock,
  ) {
    this.#all = new Collection(records, "context");
  }

  list(): ContextInfo[] {
    return this.#all
      .values()
      .sort((a, b) => a.createdAt - b.createdAt)
      .map(describe);
  }

  async create(input: Input<typeof codeOperations.createContext>, call: Call): Promise<ContextInfo> {
    const { id = `context-${randomName(12)}`, language = "python", cwd = ".", ...rest } = input;
    if (this.#all.get(id)) throw new SandloftError("CONTEXT_EXISTS", `Context '${id}' already exists.`);
    // Only the agent knows where "~" leads.
    const directory = beginsAtHome(cwd) ? cwd : resolveFrom(WORKSPACE, cwd);
    const spec = { ...rest, id, language: languageOf(language) as Language, cwd: directory };
    if (call.visitor && (input.env || input.timeoutMs)) {
      throw new SandloftError("FORBIDDEN", 'This token cannot do that: "env" and "timeoutMs" need the scope "exec".');
    }
    if (input.keepVariables && spec.language !== "python")
      throw new SandloftError("VALIDATION_FAILED", "keepVariables: only Python's can be kept.");
    const context = this.#add(spec);
    // A kernel runs whatever its directory holds for it to import, so a visitor's context waits for its first cell.
    if (call.visitor) return describe(context);
    try {
      await this.forwarder.call(kernelOperations.startKernel, spec, call);
    } catch (error) {
      this.#all.delete(id);
      throw error;
    }
    return describe(context);
  }

  async run(input: Input<typeof codeOperations.runCode>, call: Call): Promise<Response> {
    const { context: id, language: named, ...cell } = input;
    const language = languageOf(named ?? "python") as Language;
    const fallback = { id: `default-${language}`, language, cwd: WORKSPACE };
    const {
      spec: stored,
      used,
      lastUsedAt,
    } = id === undefined ? (this.#all.get(fallback.id) ?? this.#add(fallback)) : this.#find(id);
    const spec = this.#withDefaults(stored);
    if ((named !== undefined || id === undefined) && language !== spec.language) {
      throw new SandloftError("VALIDATION_FAILED", `Context '${spec.id}' runs ${spec.language}, not ${language}.`);
    }
    dropLongFields(input);

    const response = await this.forwarder.forward(
      kernelOperations.runCell,
      Object.assign(cell, { context: spec, used }),
      call,
      spec.language === "python" ? () => this.kept.give(spec) : undefined,
    );
    // A language that the image lacks must not use up a place.
    if (response.status === 400 && !used && spec.id === `default-${language}`) this.#all.delete(spec.id);
    const stale = response.ok && (!used || this.clock.now() - lastUsedAt > LAG_MS);
    const now = stale && this.#all.get(spec.id);
    if (now) this.#all.set(spec.id, { ...now, used: true, lastUsedAt: this.clock.now() });
    return response;
  }

  /** Takes what they have written down, from a container that is about to stop. A failure costs only variables. */
  async keepVariables(signal: AbortSignal): Promise<void> {
    for (const { spec, used } of this.#all.values()) {
      if (used && this.#withDefaults(spec).keepVariables)
        await this.kept.take(spec.id, signal).catch(() => signal.throwIfAborted());
    }
  }

  #withDefaults(spec: ContextSpec): ContextSpec {
    const keeps = spec.language === "python" && (spec.keepVariables ?? this.records.settings.keepVariables);
    return { ...spec, keepVariables: keeps || undefined };
  }

  async restart(id: string, call: Call): Promise<void> {
    this.#all.set(id, { ...this.#find(id), used: false });
    await this.#endKernel(id, call);
  }

  async delete(id: string, call: Call): Promise<void> {
    this.#find(id);
    this.#all.delete(id);
    await this.#endKernel(id, call);
  }

  async #endKernel(id: string, call: Call): Promise<void> {
    this.kept.delete(id);
    if (this.records.current.run.state !== "asleep")
      await this.forwarder.call(kernelOperations.endKernel, { id }, call);
  }

  #find(id: string): StoredContext {
    const context = this.#all.get(id);
    if (context) return context;
    throw new SandloftError("CONTEXT_NOT_FOUND", `Context '${id}' not found. Create it first.`, { contextId: id });
  }

  #add(spec: ContextSpec): StoredContext {
    if (this.#all.size >= LIMITS.contexts) {
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `A sandbox has at most ${LIMITS.contexts} contexts. Delete some first.`,
      );
    }
    const createdAt = this.clock.now();
    const context = { spec, createdAt, lastUsedAt: createdAt, used: false };
    this.#all.set(spec.id, context);
    return context;
  }
}
