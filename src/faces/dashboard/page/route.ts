// The place in the dashboard, which is all in the address, so that it can be reloaded, bookmarked and sent.
import { useEffect, useState } from "preact/hooks";
import { scoped } from "../../../protocol/tenancy.ts";

export type Query = Record<string, string | undefined>;
export interface Route {
  /** A sandbox's name or a page's, and what follows it. */
  parts: string[];
  query: Query;
}

function currentRoute(): Route {
  const [, path = "", search] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { parts: path.split("/").map(decodeURIComponent), query };
  } catch {
    return { parts: [], query };
  }
}

function addressOf({ parts, query }: Route): string {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value) as string[][]));
  return `#/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export function linkTo(sandbox: { id: string; tenant?: string }, ...rest: string[]): string {
  return addressOf({ parts: [scoped(sandbox.tenant, sandbox.id), ...rest], query: {} });
}

/** A page's name begins with a hyphen, as no sandbox's does. The link keeps the tenant that the operator acts for. */
export function linkToPage(page = "", query: Query = {}, ...rest: string[]): string {
  return addressOf({ parts: [page && `-${page}`, ...rest], query: { tenant: currentRoute().query.tenant, ...query } });
}

/** This place with another query. A cursor is good only for the query that gave it. */
export function linkWith(changes: Query): string {
  const { parts, query } = currentRoute();
  return addressOf({ parts, query: { ...query, cursor: undefined, ...changes } });
}

export function useRoute(): Route {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return currentRoute();
}
