// `sandloft/client`: the HTTP API for Node, Bun and browsers.

import { z } from "zod";
import { piecesIn, randomName, streamOf } from "../protocol/bytes.ts";
import type { TemplateInfo, VolumeInfo } from "../protocol/catalog.ts";
import { catalogOperations } from "../protocol/catalog.ts";
import { createOperation } from "../protocol/control.ts";
import { failedWith, SandloftError } from "../protocol/errors.ts";
import { wholeExport } from "../protocol/export.ts";
import { configOperation } from "../protocol/fleet.ts";
import { historyOperations, importOperation } from "../protocol/history.ts";
import type { Input, Output } from "../protocol/operation.ts";
import type { Recipe } from "../protocol/recipe.ts";
import { Fleet, fleetTable, paged } from "./fleet.ts";
import { OwnedSandbox, SandboxHandle } from "./handle.ts";
import type { Content } from "./parts.ts";
import { partsOf } from "./parts.ts";
import type { RecipeBuilder } from "./recipe.ts";
import { Routes } from "./routes.ts";
import { type Connection, Transport } from "./transport.ts";

export type { AuditEntry, Destroyed } from "../protocol/audit.ts";
export type { TemplateInfo, VolumeInfo } from "../protocol/catalog.ts";
export type { CellEvent, CellResult } from "../protocol/code.ts";
export type { CommandEvent, ProcessInfo } from "../protocol/commands.ts";
export type { SandboxInfo } from "../protocol/control.ts";
export { type ErrorCode, SandloftError } from "../protocol/errors.ts";
export type { FileEntry } from "../protocol/files.ts";
export type { Summary } from "../protocol/fleet.ts";
export type { Checkpoint, Diff, DiffPage, MergeOutcome } from "../protocol/history.ts";
export type { JobEvent, JobInfo } from "../protocol/jobs.ts";
export type { Recipe } from "../protocol/recipe.ts";
export type { SearchResult } from "../protocol/search.ts";
export type { Settings } from "../protocol/settings.ts";
export type { KeyInfo, TenantInfo } from "../protocol/tenants.ts";
export { fetchPreview } from "./fetching.ts";
export type { ListOptions } from "./fleet.ts";
export type { Command, ExecOptions, OwnedSandbox, SandboxHandle } from "./handle.ts";
export { type RecipeBuilder, recipe } from "./recipe.ts";
export type { ExecOutcome as ExecResult } from "./sandbox.ts";
export type { Connection };

const named = z.object({ name: z.string() });

const table = {
  create: { ...createOperation, path: "/sandboxes" },
  exportSandbox: { ...historyOperations.export, path: "/sandboxes/:name/export", input: named },
  importSandbox: {
    ...importOperation,
    path: "/sandboxes/:name/import",
    input: importOperation.input.extend(named.shape),
  },
  getConfig: configOperation,
  ...fleetTable,
  ...catalogOperations,
};
const EXPORTS = { sandbox: "exportSandbox", template: "exportTemplate", volume: "exportVolume" } as const;
const IMPORTS = { sandbox: "importSandbox", template: "importTemplate", volume: "importVolume" } as const;

/** What can be exported and imported. */
export type Kind = keyof typeof EXPORTS;
export type Imported<K extends Kind> = Output<(typeof table)[(typeof IMPORTS)[K]]>;
export type ImportOptions = Pick<Input<typeof importOperation>, "image" | "storageQuota">;

export interface BuildOptions {
  /** Build even if nothing has changed. */
  rebuild?: boolean;
  /** Hears the build's output. If the connection breaks, it hears it from the start again. */
  onLog?: (text: string) => void;
}

export type CreateOptions = Input<typeof createOperation>;
export class Sandloft extends Fleet {
  /** Templates, volumes, the pool and the rest of `/v1`, by their names in /docs. */
  readonly api: Routes<typeof table>;
  readonly #transport: Transport;

  constructor(connection: Connection = {}) {
    const transport = new Transport(connection);
    const api = new Routes(table, transport.under("/v1"));
    super(api);
    [this.#transport, this.api] = [transport, api];
  }

  /** With the operator's key: a client that acts for a tenant, in its namespace and on its bill. */
  forTenant(tenant: string | undefined): Sandloft {
    return new Sandloft({ ...this.#transport.connection, tenant: tenant ?? null });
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

  listTemplates(): AsyncGenerator<TemplateInfo> {
    return paged(
      (cursor) => this.api.call("listTemplates", { cursor }),
      ({ templates }) => templates,
    );
  }

  listVolumes(): AsyncGenerator<VolumeInfo> {
    return paged(
      (cursor) => this.api.call("listVolumes", { cursor }),
      ({ volumes }) => volumes,
    );
  }

  /**
   * Builds the next version of a template, and waits until it is ready. An unchanged recipe builds nothing. A failure
   * is thrown, with the step, and leaves the last good version in use.
   */
  async buildTemplate(
    name: string,
    given: Recipe | RecipeBuilder,
    { rebuild, onLog }: BuildOptions = {},
  ): Promise<TemplateInfo> {
    const recipe = "toJSON" in given ? given.toJSON() : given;
    let template = await this.api.call("createTemplate", { ...recipe, name, rebuild });
    while (template.status === "building") {
      try {
        for await (const event of await this.api.subscribe("templateLogs", { name })) {
          if (event?.type === "log") onLog?.(event.data);
          if (event?.type === "end") template = event.template;
        }
      } catch (error) {
        // A build outlasts a deploy, and the stream of its log does not.
        if (!failedWith(error, "OPERATION_INTERRUPTED")) throw error;
      }
      if (template.status === "building") await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    if (template.status === "ready") return template;
    throw new SandloftError(
      "TEMPLATE_UNUSABLE",
      `Version ${template.version} of template '${name}' was not built. ${template.error}`,
    );
  }

  /** One file of any size, without secrets. The stream fails unless it is whole. A sandbox is not woken. */
  async export(kind: Kind, name: string): Promise<ReadableStream<Uint8Array>> {
    const { body } = await this.api.send(EXPORTS[kind], { name });
    return streamOf(wholeExport(piecesIn(body)), () => void (body?.locked || body?.cancel().catch(() => {})));
  }

  /** Makes a sandbox, a template or a volume from an export. A large one goes in parts. */
  async import<K extends Kind>(
    kind: K,
    name: string,
    file: Content,
    options: ImportOptions = {},
  ): Promise<Imported<K>> {
    const upload = randomName(16);
    let made: unknown;
    for await (const { bytes, offset, last } of partsOf(file)) {
      made = await this.api.call(
        IMPORTS[kind] as "importSandbox",
        { ...options, name, upload, offset, more: !last },
        { body: bytes },
      );
    }
    return made as Imported<K>;
  }
}
