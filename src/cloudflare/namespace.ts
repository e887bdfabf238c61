import { SandloftError } from "../protocol/errors.ts";

/** Any namespace of Sandbox objects, whatever the class. */
export interface SandboxNamespace {
  idFromName(name: string): DurableObjectId;
  idFromString(id: string): DurableObjectId;
  get(id: DurableObjectId, options?: { locationHint?: DurableObjectLocationHint }): unknown;
}

/** A Worker's variables and bindings, or its exports, by name. */
export type Bindings = Readonly<Record<string, unknown>>;

/** `env` has whatever type the user's class gave it, and an old compatibility date has no `ctx.exports`. */
export function bindingsOf(value: unknown): Bindings {
  return typeof value === "object" && value !== null ? (value as Bindings) : {};
}

function accepts(binding: unknown, objectId: string): binding is SandboxNamespace {
  try {
    const namespace = binding as SandboxNamespace;
    return /DurableObjectNamespace/.test(namespace.constructor.name) && Boolean(namespace.idFromString(objectId));
  } catch {
    // It is another class's.
    return false;
  }
}

/** Whichever binding accepts an object's ID, so that users may call theirs anything. */
export function namespaceOf(objectId: string, ...places: Bindings[]): SandboxNamespace {
  const found = places.flatMap((bindings) => Object.values(bindings)).find((binding) => accepts(binding, objectId));
  if (found) return found;
  throw new SandloftError("NOT_SUPPORTED", "This needs a [[durable_objects.bindings]] entry for the Sandbox class.");
}
