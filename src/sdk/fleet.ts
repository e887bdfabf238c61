// What concerns many sandboxes. It is the same over HTTP and from a Worker.
import type { AuditEntry, Destroyed } from "../protocol/audit.ts";
import { auditOperations } from "../protocol/audit.ts";
import type { Summary } from "../protocol/fleet.ts";
import { fleetOperations } from "../protocol/fleet.ts";
import type { Input } from "../protocol/operation.ts";
import type { KeyInfo, TenantInfo, TenantLimits } from "../protocol/tenants.ts";
import { tenantOperations } from "../protocol/tenants.ts";
import type { FleetUsage } from "../protocol/usage.ts";
import type { Routes } from "./routes.ts";

export const fleetTable = { ...fleetOperations, ...tenantOperations, ...auditOperations };
type Table = typeof fleetTable;

export type ListOptions = Omit<Input<Table["listSandboxes"]>, "label" | "cursor"> & { labels?: Record<string, string> };

export async function* paged<Page extends { cursor: string | null }, Item>(
  load: (cursor: string | undefined) => Promise<Page>,
  itemsOf: (page: Page) => Item[],
): AsyncGenerator<Item> {
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page: Page = await load(cursor);
    yield* itemsOf(page);
    cursor = page.cursor;
  }
}

export class Fleet {
  readonly #routes: Pick<Routes<Table>, "call">;

  constructor(routes: Pick<Routes<Table>, "call">) {
    this.#routes = routes;
  }

  /** All that match, newest first, fetched `limit` at a time. Wakes none. */
  list({ labels = {}, ...query }: ListOptions = {}): AsyncGenerator<Summary> {
    const label = Object.entries(labels).map((pair) => pair.join("="));
    return paged(
      (cursor) => this.#routes.call("listSandboxes", { ...query, label, cursor }),
      ({ sandboxes }) => sandboxes,
    );
  }

  usage(options: Input<Table["fleetUsage"]> = {}): Promise<FleetUsage> {
    return this.#routes.call("fleetUsage", options);
  }

  /** Newest first. */
  audit(query: Omit<Input<Table["audit"]>, "cursor"> = {}): AsyncGenerator<AuditEntry> {
    return paged(
      (cursor) => this.#routes.call("audit", { ...query, cursor }),
      ({ entries }) => entries,
    );
  }

  /** The last events and the cost of a sandbox that is gone. */
  getDestroyed(id: string): Promise<Destroyed> {
    return this.#routes.call("getDestroyed", { id });
  }

  createTenant(id: string, limits: Partial<TenantLimits> = {}): Promise<TenantInfo> {
    return this.#routes.call("createTenant", { ...limits, id });
  }

  listTenants(): AsyncGenerator<TenantInfo> {
    return paged(
      (cursor) => this.#routes.call("listTenants", { cursor }),
      ({ tenants }) => tenants,
    );
  }

  getTenant(id: string): Promise<TenantInfo> {
    return this.#routes.call("getTenant", { id });
  }

  updateTenant(id: string, limits: Partial<TenantLimits>): Promise<TenantInfo> {
    return this.#routes.call("updateTenant", { ...limits, id });
  }

  /** With all that it has. That goes on after this has resolved. */
  deleteTenant(id: string): Promise<void> {
    return this.#routes.call("deleteTenant", { id });
  }

  /** `key` cannot be read again. */
  createKey(tenant: string, options: Omit<Input<Table["createKey"]>, "id"> = {}): Promise<KeyInfo & { key: string }> {
    return this.#routes.call("createKey", { ...options, id: tenant });
  }

  listKeys(tenant: string): AsyncGenerator<KeyInfo> {
    return paged(
      (cursor) => this.#routes.call("listKeys", { id: tenant, cursor }),
      ({ keys }) => keys,
    );
  }

  revokeKey(tenant: string, keyId: string): Promise<void> {
    return this.#routes.call("revokeKey", { id: tenant, keyId });
  }
}
