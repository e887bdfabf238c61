import type { Bodies } from "../../contracts/bodies.ts";
import { batched, streamOf } from "../../protocol/bytes.ts";
import type { ContextSpec } from "../../protocol/code.ts";
import { kernelOperations } from "../../protocol/code.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { misbehaved, succeeded } from "../../protocol/reply.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import type { Agent } from "../lifecycle/agent.ts";
import { Collection } from "../state/collection.ts";
import type { RecordView } from "../state/records.ts";
import type { Forwarder } from "./forwarding.ts";

/** A context's variables, from the sleep that ended its kernel until its next cell. The object cannot read them. */
export class KeptVariables {
  /** By context. The parts are written first, so what is listed here is whole. */
  readonly #whole: Collection<{ bytes: number }>;
  readonly #giving = new Map<string, Promise<void>>();

  constructor(
    private readonly needs: { records: RecordView; agent: Agent; forwarder: Forwarder },
    private readonly bodies: Bodies,
  ) {
    this.#whole = new Collection(needs.records, "variables");
  }

  get room(): number {
    return this.#whole.values().reduce((left, { bytes }) => left - bytes, LIMITS.keptVariableBytes);
  }

  /** From a frozen container. A context that ran no cell in it still has what an earlier sleep kept. */
  async take(id: string, signal: AbortSignal): Promise<void> {
    if (this.#whole.get(id)) return;
    const { body } = await this.needs.agent.post(SYNC_PATH.variables, { id }, signal);
    const { room } = this;
    let [bytes, part] = [0, 0];
    this.delete(id);
    try {
      for await (const piece of batched(this.bodies.piecesOf(body ?? new Blob([]).stream(), signal))) {
        signal.throwIfAborted();
        bytes += piece.length;
        if (bytes > room) throw misbehaved("kept more variables than there is room for");
        this.#kv.put(keyOf(id, part++), piece.slice());
      }
    } catch (error) {
      if (this.needs.records.live) this.delete(id);
      throw error;
    }
    if (bytes > 0) this.#whole.set(id, { bytes });
  }

  /** Before a cell. They are given once, since after that cell they would be out of date. */
  async give(spec: ContextSpec): Promise<void> {
    const { id } = spec;
    if (!this.#whole.get(id)) return;
    const send = async (): Promise<void> => {
      const call = { headers: {}, body: { stream: streamOf(this.#parts(id)), length: this.#whole.get(id)?.bytes } };
      await succeeded(await this.needs.forwarder.forward(kernelOperations.giveVariables, spec, call));
      this.delete(id);
    };
    const giving = this.#giving.get(id) ?? send().finally(() => this.#giving.delete(id));
    this.#giving.set(id, giving);
    await giving;
  }

  delete(id: string): void {
    this.#whole.delete(id);
    for (let part = 0; this.#kv.get(keyOf(id, part)); part++) this.#kv.delete(keyOf(id, part));
  }

  async *#parts(id: string): AsyncGenerator<Uint8Array> {
    for (let part = 0; ; part++) {
      const piece = this.#kv.get<Uint8Array>(keyOf(id, part));
      if (!piece) return;
      yield piece;
    }
  }

  get #kv(): RecordView["store"]["db"]["kv"] {
    return this.needs.records.store.db.kv;
  }
}

function keyOf(id: string, part: number): string {
  return `sandloft:variables:${part}:${id}`;
}
