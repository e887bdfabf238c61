import { SandloftError } from "../protocol/errors.ts";

/** Any namespace of Sandbox objects, whatever the class. */
export interface SandboxNamespace {
  idFromName(name: string): DurableObjectId;
  idFromString(id: string): DurableObjectId;
  get(id: DurableObjectId, options?: { locationHint?: DurableObjectLocationHint }): unknown;
}

/** Whichever binding accepts an object's ID, so that users may call theirs anything. */
export function namespaceOf(objectId: string, env: unknown, exports: unknown): SandboxNamespace {
  for (const binding of [env, exports].flatMap((bindings) => Object.values(bindings ?? {}))) {
    try {
      if (/DurableObjectNamespace/.test(binding.constructor.name) && binding.idFromString(objectId)) return binding;
    } catch {
      // It is another class's.
    }
  }
  throw new SandloftError("NOT_SUPPORTED", "This needs a [[durable_objects.bindings]] entry for the Sandbox class.");
}
