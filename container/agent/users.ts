import { lchownSync, readFileSync } from "node:fs";
import { SandloftError } from "../../src/protocol/errors.ts";
import { resolveFrom } from "../../src/protocol/paths.ts";

export interface User {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

function rowsOf(path: string): string[][] {
  return readFileSync(path, "utf8")
    .split("\n")
    .map((line) => line.split(":"));
}

/** Read each time, since a command may have added the user. */
export function userNamed(name: string): User {
  const [, , uid, gid, , home] = rowsOf("/etc/passwd").find(([each]) => each === name) ?? [];
  if (uid === undefined) throw new SandloftError("USER_NOT_FOUND", `The sandbox has no user named '${name}'.`);
  return { name, uid: Number(uid), gid: Number(gid), home: home || "/" };
}

/** A relative path begins at the user's home, as "~" does. */
export function resolveFor({ home }: User, path: string): string {
  return resolveFrom(home, path.replace(/^~(?=\/|$)/, "."));
}

export function giveTo(user: User | undefined, path: string): void {
  if (user) lchownSync(path, user.uid, user.gid);
}

/** Names for the IDs of owners and groups. An ID that has none stands for itself. */
export function accountNames(): Record<"owner" | "group", (id: number) => string> {
  const namer = (path: string): ((id: number) => string) => {
    const names = new Map(rowsOf(path).map(([name, , id]) => [id, name]));
    return (id) => names.get(String(id)) ?? String(id);
  };
  return { owner: namer("/etc/passwd"), group: namer("/etc/group") };
}
