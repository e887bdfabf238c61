import { Hono } from "hono";
import * as z from "zod";
import { ignoring } from "../../protocol/errors.ts";
import { type ChangeEvent, type FileEntry, permissionsOf } from "../../protocol/files.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { firstMessage, streaming, unary } from "./connect.ts";
import { E2bError } from "./errors.ts";
import { apiOf, closedBy, type InsideEnv, userOf } from "./inside.ts";

export const METADATA_PREFIX = "user.e2b.";

const path = z
  .string()
  .default("")
  .transform((text) => text || ".");
const atPath = z.object({ path });
const watching = atPath.extend({ recursive: z.boolean().default(false), includeEntry: z.boolean().default(false) });
const byWatcher = z.object({ watcherId: z.string().min(1) });

const EVENT_TYPES: Record<ChangeEvent["eventType"], string> = {
  create: "CREATE",
  move_to: "CREATE",
  modify: "WRITE",
  delete: "REMOVE",
  move_from: "RENAME",
  attrib: "CHMOD",
};
const TYPE_LETTERS: Record<FileEntry["type"], string> = { file: "-", directory: "d", symlink: "L", other: "?" };

/** E2B's paths have no "." or ".." in them. */
export function tidy(absolute: string): string {
  const kept: string[] = [];
  for (const part of absolute.split("/")) {
    if (part === "..") kept.pop();
    else if (part !== "" && part !== ".") kept.push(part);
  }
  return `/${kept.join("/")}`;
}

function entryOf({ path, type, size, mode, modifiedAt, target, details }: FileEntry): object {
  const attributes = Object.entries(details?.attributes ?? {}).filter(([key]) => key.startsWith(METADATA_PREFIX));
  const shown = details?.targetType ?? type;
  return {
    name: tidy(path).split("/").at(-1),
    path: tidy(path),
    type: `FILE_TYPE_${shown === "other" ? "UNSPECIFIED" : shown.toUpperCase()}`,
    size: String(size),
    mode: mode & 0o777,
    permissions: TYPE_LETTERS[type] + permissionsOf(mode),
    owner: details?.owner,
    group: details?.group,
    modifiedTime: modifiedAt,
    isSymlink: type === "symlink",
    symlinkTarget: details?.resolved ?? target,
    metadata: Object.fromEntries(attributes.map(([key, value]) => [key.slice(METADATA_PREFIX.length), value])),
  };
}

async function stat(api: SandboxApi, path: string, user?: string): Promise<{ entry: object }> {
  return { entry: entryOf(await api.call("stat", { path, user, details: true })) };
}

async function changeOf(api: SandboxApi, root: string, event: ChangeEvent, includeEntry: boolean): Promise<object> {
  const gone = event.eventType === "delete" || event.eventType === "move_from";
  const described = includeEntry && !gone ? await stat(api, event.path).catch(() => undefined) : undefined;
  const name = event.path.slice(root.replace(/\/+$/, "").length + 1);
  return { name, type: `EVENT_TYPE_${EVENT_TYPES[event.eventType]}`, ...described };
}

/** envd leaves nothing out. */
const EVERYTHING = { exclude: [], attributes: true };
/** A polled watch's ID remembers this one option, since the face itself keeps nothing. */
const WITH_ENTRIES = "+entries";

/** envd's `filesystem.Filesystem` service. */
export const filesystem = new Hono<InsideEnv>();

function route<S extends z.ZodType>(
  method: string,
  schema: S,
  answer: (message: z.output<S>, api: SandboxApi, user: string) => Promise<object>,
): void {
  filesystem.post(`/${method}`, (context) =>
    unary(context.req.raw, schema, async (message) => answer(message, apiOf(context), userOf(context))),
  );
}

route("Stat", atPath, ({ path }, api, user) => stat(api, path, user));

route("MakeDir", atPath, async ({ path }, api, user) => {
  const existing = await api.call("stat", { path, user, follow: true }).catch(ignoring("FILE_NOT_FOUND"));
  if (existing?.type === "directory") throw new E2bError(409, `directory already exists: ${existing.path}`);
  if (existing) throw new E2bError(400, `path already exists but it is not a directory: ${existing.path}`);
  return stat(api, (await api.call("makeDirectory", { path, user, recursive: true })).path);
});

route("Move", z.object({ source: path, destination: path }), async ({ source, destination }, api, user) =>
  stat(api, (await api.call("move", { from: source, to: destination, user, exact: true })).path),
);

route("ListDir", atPath.extend({ depth: z.int().min(0).default(1) }), async ({ path, depth }, api, user) => {
  const { entries } = await api.call("listDirectory", { path, user, depth: depth || 1, details: true });
  return { entries: entries.map(entryOf) };
});

route("Remove", atPath, async ({ path }, api, user) => {
  await api.call("deleteFile", { path, user, recursive: true }).catch(ignoring("FILE_NOT_FOUND"));
  return {};
});

route("CreateWatcher", watching, async ({ path, recursive, includeEntry }, api, user) => {
  const { id } = await api.call("createWatcher", { path, user, recursive, ...EVERYTHING });
  return { watcherId: id + (includeEntry ? WITH_ENTRIES : "") };
});

route("GetWatcherEvents", byWatcher, async ({ watcherId }, api) => {
  const { path, events, stopped } = await api.call("pollWatcher", { id: watcherId.replace(WITH_ENTRIES, "") });
  if (stopped && events.length === 0) throw new E2bError(500, stopped);
  const changes: object[] = [];
  for (const event of events) changes.push(await changeOf(api, path, event, watcherId.endsWith(WITH_ENTRIES)));
  return { events: changes };
});

route("RemoveWatcher", byWatcher, async ({ watcherId }, api) => {
  await api.call("deleteWatcher", { id: watcherId.replace(WITH_ENTRIES, "") });
  return {};
});

filesystem.post("/WatchDir", (context) =>
  streaming(async function* (left) {
    const { path, recursive, includeEntry } = await firstMessage(context.req.raw, watching);
    const api = apiOf(context);
    let root = "";
    const source = await api.subscribe("watch", { path, user: userOf(context), recursive, ...EVERYTHING });
    for await (const event of closedBy(left, source)) {
      if (!event) yield { keepalive: {} };
      else if (event.type === "stopped") throw new E2bError(500, event.reason);
      else if (event.type === "event") yield { filesystem: await changeOf(api, root, event, includeEntry) };
      else {
        root = event.path;
        yield { start: {} };
      }
    }
  }),
);
