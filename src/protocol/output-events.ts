import { concat, decodeExact, decodeText, partialCharacter } from "./bytes.ts";
import type { OutputEvent, StreamName } from "./commands.ts";

export function asText(bytes: Uint8Array): { data: string; base64?: string } {
  const exact = decodeExact(bytes);
  return exact === undefined ? { data: decodeText(bytes), base64: bytes.toBase64() } : { data: exact };
}

/** Turns output into events, holding back the start of a character until its end arrives. */
export class OutputEvents {
  readonly #held: Record<StreamName, Uint8Array> = { stdout: new Uint8Array(), stderr: new Uint8Array() };

  constructor(private readonly send: (event: OutputEvent) => Promise<void> | undefined) {}

  readonly sink = (stream: StreamName, bytes: Uint8Array): Promise<void> | undefined => {
    const all = this.#held[stream].length > 0 ? concat([this.#held[stream], bytes]) : bytes;
    const end = all.length - partialCharacter(all);
    this.#held[stream] = all.slice(end);
    return end > 0 ? this.send({ type: stream, ...asText(all.subarray(0, end)) }) : undefined;
  };

  flush(): void {
    for (const type of ["stdout", "stderr"] as const) {
      if (this.#held[type].length > 0) void this.send({ type, ...asText(this.#held[type]) });
    }
  }
}
