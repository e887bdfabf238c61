import { type Operation, takesJson } from "./operation.ts";

export interface EncodedCall {
  /** With its query, relative to where the operation is mounted. */
  path: string;
  /** Absent when the operation takes none, or when the body is the caller's raw bytes. */
  json?: string;
}

/** Spreads an input over path, query and body: the reverse of `parseInput`. */
export function encodeCall(operation: Operation, input: object, hasRawBody: boolean): EncodedCall {
  const rest: Record<string, unknown> = { ...input };
  const path = operation.path.replace(/:(\w+)/g, (_, name: string) => {
    const value = String(rest[name]).toWellFormed();
    delete rest[name];
    return encodeURIComponent(value);
  });
  if (takesJson(operation) && !hasRawBody) return { path, json: JSON.stringify(rest) };
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(takesJson(operation) ? { request: JSON.stringify(rest) } : rest)) {
    // An empty value stands for an empty list.
    const values = Array.isArray(value) ? (value.length > 0 ? value : [""]) : value === undefined ? [] : [value];
    for (const each of values) query.append(name, String(each));
  }
  return { path: query.size > 0 ? `${path}?${query}` : path };
}

/** The input as `parseInput` would gather it from that request, for a call that needs none. */
export function asIfSent(operation: Operation, input: object): Record<string, unknown> {
  const given: Record<string, unknown> = { ...input };
  const sent = takesJson(operation) ? JSON.parse(JSON.stringify(given)) : {};
  for (const [name, value] of takesJson(operation) ? [] : Object.entries(given)) {
    if (value !== undefined) sent[name] = Array.isArray(value) ? value.map(String) : String(value);
  }
  for (const [, name = ""] of operation.path.matchAll(/:(\w+)/g)) sent[name] = String(given[name]).toWellFormed();
  return sent;
}
