// The bridge's warm pool is the Registry's.
import { DurableObject } from "cloudflare:workers";
import { configOf } from "../../cloudflare/config.ts";
import { ignoring } from "../../protocol/errors.ts";
import { requireOperator } from "../../protocol/tokens.ts";
import { WORKER } from "../../sandbox/accounting/audit.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { CREATION } from "./route.ts";

export interface PoolConfig {
  warmTarget?: number;
  refreshInterval?: number;
  maxInstances?: number;
  scaleBatchSize?: number;
}

export interface PoolStats {
  warm: number;
  /** Up to a thousand. */
  assigned: number;
  total: number;
  config: PoolConfig;
  maxInstances: number | null;
}

export async function statsOf(gateway: Gateway): Promise<PoolStats> {
  requireOperator(gateway.caller);
  if (!gateway.env.Registry) return { warm: 0, assigned: 0, total: 0, config: { warmTarget: 0 }, maxInstances: null };
  const [{ size, ready }, { sandboxes }] = await Promise.all([
    gateway.fleet.call("getPool", {}),
    gateway.list({ states: ["starting", "running"], limit: 1000 }),
  ]);
  const { maxRunning: maxInstances } = configOf(gateway.env).fleet;
  const assigned = sandboxes.length;
  return { warm: ready, assigned, total: ready + assigned, config: { warmTarget: size, maxInstances }, maxInstances };
}

/** For a Worker that binds this class, as the bridge's template and ComputeSDK do. It gives its IDs sandboxes of the pool. */
export class WarmPool extends DurableObject<Env> {
  readonly #gateway = new Gateway(this.env, WORKER);
  readonly #assigning = new Map<string, Promise<string>>();

  /** The pool's size is the deployment's, so this only has it fill. */
  async configure({ warmTarget = 0 }: PoolConfig = {}): Promise<void> {
    if (warmTarget === 0) return;
    if (this.env.Registry && (await this.#gateway.fleet.call("warmPool", {})).size >= warmTarget) return;
    console.warn(`To keep ${warmTarget} sandboxes warm, bind the Registry and set WARM_POOL_SIZE to that.`);
  }

  /** The name to pass to `getSandbox`. */
  async getContainer(id: string): Promise<string> {
    const assign = async (): Promise<string> => {
      const known = await this.lookupContainer(id);
      if (known) return known;
      const made = await this.#gateway.create(undefined, CREATION, { key: undefined, body: undefined });
      await this.ctx.storage.put({ [`id:${id}`]: made.id, [`name:${made.id}`]: id });
      return made.id;
    };
    const assigning = this.#assigning.get(id) ?? assign().finally(() => this.#assigning.delete(id));
    this.#assigning.set(id, assigning);
    return assigning;
  }

  async lookupContainer(id: string): Promise<string | null> {
    return this.ctx.storage.kv.get<string>(`id:${id}`) ?? null;
  }

  /** A sandbox that only sleeps has its files, and so keeps its ID. */
  async reportStopped(name: string): Promise<void> {
    if (await this.#gateway.api(name).call("info", {}).catch(ignoring("SANDBOX_NOT_FOUND"))) return;
    await this.ctx.storage.delete([`id:${this.ctx.storage.kv.get(`name:${name}`)}`, `name:${name}`]);
  }

  getStats(): Promise<PoolStats> {
    return statsOf(this.#gateway);
  }

  async shutdownPrewarmed(): Promise<void> {
    if (this.env.Registry) await this.#gateway.fleet.call("emptyPool", {});
  }
}
