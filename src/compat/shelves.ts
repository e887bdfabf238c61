import type { SandboxNamespace } from "../platform/namespace.ts";
import type { TemplateInfo, VolumeInfo } from "../protocol/shelves.ts";
import { shelvesOf } from "../sandbox/address.ts";
import { translate } from "./translate.ts";

export interface Templates {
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

/** A sandbox's `createTemplate` makes one, and the option `from` uses it. */
export function getTemplates(namespace: SandboxNamespace): Templates {
  const shelves = shelvesOf(namespace, translate);
  return {
    list: (cursor) => shelves.call("listTemplates", { cursor }),
    get: (name) => shelves.call("getTemplate", { name }),
    delete: (name) => shelves.call("deleteTemplate", { name }),
  };
}

/** The option `volumes` attaches them to a sandbox. */
export function getVolumes(namespace: SandboxNamespace): Volumes {
  const shelves = shelvesOf(namespace, translate);
  return {
    create: (name) => shelves.call("createVolume", { name }),
    list: (cursor) => shelves.call("listVolumes", { cursor }),
    get: (name) => shelves.call("getVolume", { name }),
    delete: (name) => shelves.call("deleteVolume", { name }),
  };
}
