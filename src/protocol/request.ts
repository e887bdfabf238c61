import { type Operation, takesJson } from "./operation.ts";

export interface Call {
  /** With its query, relative to where the operation is mounted. */
  path: string;
  /** Absent when the operation takes none, or when the body is the caller's raw bytes. */
  json?: string;
}

/** Spreads an input over path, query and body: the reverse of `parseInput`. */
export function encodeCall(operation: Operation, input: object, hasRawBody: boolean): Call {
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
