// `sandloft/client`: the HTTP API for Node, Bun and browsers.

import { randomName } from "../protocol/bytes.ts";
import { catalogOperations } from "../protocol/catalog.ts";
import { createOperation } from "../protocol/control.ts";
import { configOperation, fleetOperations, type Summary } from "../protocol/fleet.ts";
import type { Input } from "../protocol/operation.ts";
import type { FleetUsage } from "../protocol/usage.ts";
import { OwnedSandbox, SandboxHandle } from "./handle.ts";
import { Routes } from "./routes.ts";
import { type Connection, Transport } from "./transport.ts";

export type { CellEvent, CellResult } from "../protocol/code.ts";
export type { CommandEvent, ExecResult, ProcessInfo } from "../protocol/commands.ts";
export type { SandboxInfo } from "../protocol/control.ts";
export { type ErrorCode, SandloftError } from "../protocol/errors.ts";
export type { FileEntry } from "../protocol/files.ts";
export type { Summary } from "../protocol/fleet.ts";
export type { Checkpoint, Diff } from "../protocol/history.ts";
export type { Settings } from "../protocol/settings.ts";
export type { Command, ExecOptions, OwnedSandbox, SandboxHandle } from "./handle.ts";
export type { Connection };

const table = {
  create: { ...createOperation, path: "/sandboxes" },
  getConfig: configOperation,
  ...fleetOperations,
  ...catalogOperations,
};
export type CreateOptions = Input<typeof createOperation>;
export type ListOptions = Omit<Input<typeof fleetOperations.listSandboxes>, "label" | "cursor"> & {
  labels?: Record<string, string>;
};

export class Sandloft {
  /** Templates, volumes, the pool and the rest of `/v1`, by their names in /docs. */
  readonly api: Routes<typeof table>;
  readonly #transport: Transport;

  constructor(connection: Connection = {}) {
    this.#transport = new Transport(connection);
    this.api = new Routes(table, this.#transport.under("/v1"));
  }

  /** Creates and starts a sandbox. However often the request has to be sent, it makes one. */
  async create(options: CreateOptions = {}, idempotencyKey = randomName(26)): Promise<OwnedSandbox> {
    const { id } = await this.api.call("create", options, { headers: { "idempotency-key": idempotencyKey } });
    return new OwnedSandbox(this.#transport, id);
  }

  /** A handle on one that exists. It sends nothing yet. */
  sandbox(id: string): SandboxHandle {
    return new SandboxHandle(this.#transport, id);
  }

  /** All that match, newest first, fetched `limit` at a time. Wakes none. */
  async *list({ labels = {}, ...query }: ListOptions = {}): AsyncGenerator<Summary> {
    const label = Object.entries(labels).map((pair) => pair.join("="));
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page: { sandboxes: Summary[]; cursor: string | null } = await this.api.call("listSandboxes", {
        ...query,
        label,
        cursor,
      });
      yield* page.sandboxes;
      cursor = page.cursor;
    }
  }

  usage(options: Input<typeof fleetOperations.fleetUsage> = {}): Promise<FleetUsage> {
    return this.api.call("fleetUsage", options);
  }
}
