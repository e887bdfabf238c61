import { SandloftError } from "../protocol/errors.ts";
import type { DiffPage } from "../protocol/history.ts";
import { LIMITS } from "../protocol/limits.ts";
import { comparePaths, fromByteString } from "../protocol/manifest.ts";
import type { Change } from "./changes.ts";
import type { Sifted } from "./sieve.ts";

const MOST_IGNORED_NAMED = 10;

export interface Page {
  /** From the page before. */
  cursor?: string;
  limit?: number;
  /** Of the paths, as JSON. */
  mostBytes?: number;
}

/** One page of the changes' paths, with the counts of them all. */
export function diff(
  changes: Iterable<Change & Sifted>,
  { cursor = "", limit = LIMITS.listEntries, mostBytes = LIMITS.diffBytes }: Page = {},
): DiffPage {
  const counts = { added: 0, changed: 0, removed: 0, ignored: 0 };
  const page: DiffPage = { added: [], changed: [], removed: [], truncated: false, counts };
  const ignoredIn = new Set<string>();
  const first = Buffer.from(cursor, "base64url").toString("latin1");
  if (cursor && !first.startsWith("/"))
    throw new SandloftError("VALIDATION_FAILED", "cursor: must be that of an earlier page.");
  let [count, bytes] = [0, 0];
  for (const { path, older, newer, ignoredAt } of changes) {
    const kind = ignoredAt !== undefined ? "ignored" : !newer ? "removed" : !older ? "added" : "changed";
    counts[kind]++;
    if (ignoredAt !== undefined && ignoredIn.size < MOST_IGNORED_NAMED) ignoredIn.add(ignoredAt);
    if (kind === "ignored" || page.truncated || comparePaths(path, first) < 0) continue;
    const name = fromByteString(path);
    bytes += Buffer.byteLength(JSON.stringify(name)) + 1;
    page.truncated = ++count > limit || bytes > mostBytes;
    if (page.truncated) page.cursor = Buffer.from(path, "latin1").toString("base64url");
    else page[kind].push(name);
  }
  if (ignoredIn.size > 0) page.ignoredIn = Array.from(ignoredIn, fromByteString);
  return page;
}
