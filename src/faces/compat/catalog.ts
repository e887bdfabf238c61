import { catalogOf } from "../../cloudflare/address.ts";
import type { SandboxNamespace } from "../../cloudflare/namespace.ts";
import type { TemplateInfo, VolumeInfo } from "../../protocol/catalog.ts";
import type { Recipe } from "../../protocol/recipe.ts";
import type { Owner } from "./fleet.ts";
import { callerFor } from "./fleet.ts";
import { translate } from "./translate.ts";

export interface Templates {
  /** Begins a build, unless nothing has changed. A sandbox that is created meanwhile waits, if it is the first. */
  build(name: string, recipe: Recipe & { rebuild?: boolean }): Promise<TemplateInfo>;
  list(cursor?: string): Promise<{ templates: TemplateInfo[]; cursor: string | null }>;
  get(name: string): Promise<TemplateInfo>;
  delete(name: string): Promise<void>;
}

export interface Volumes {
  create(name: string): Promise<VolumeInfo>;
  list(cursor?: string): Promise<{ volumes: VolumeInfo[]; cursor: string | null }>;
  get(name: string): Promise<VolumeInfo>;
  delete(name: string): Promise<void>;
}

/** `build` or a sandbox's `createTemplate` makes one, and the option `from` uses it. */
export function getTemplates(namespace: SandboxNamespace, owner: Owner = {}): Templates {
  const catalog = catalogOf(namespace, callerFor(owner), translate);
  return {
    build: (name, recipe) => catalog.call("createTemplate", { ...recipe, name }),
    list: (cursor) => catalog.call("listTemplates", { cursor }),
    get: (name) => catalog.call("getTemplate", { name }),
    delete: (name) => catalog.call("deleteTemplate", { name }),
  };
}

/** The option `volumes` attaches them to a sandbox. */
export function getVolumes(namespace: SandboxNamespace, owner: Owner = {}): Volumes {
  const catalog = catalogOf(namespace, callerFor(owner), translate);
  return {
    create: (name) => catalog.call("createVolume", { name }),
    list: (cursor) => catalog.call("listVolumes", { cursor }),
    get: (name) => catalog.call("getVolume", { name }),
    delete: (name) => catalog.call("deleteVolume", { name }),
  };
}
