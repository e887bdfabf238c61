import { mkdirSync } from "node:fs";
import { randomName } from "../../../src/protocol/bytes.ts";
import { messageOf, SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import type { fileOperations, WatchEvent, WatchInput } from "../../../src/protocol/files.ts";
import { MiB } from "../../../src/protocol/limits.ts";
import { beginsAtHome, tidied } from "../../../src/protocol/paths.ts";
import type { Handlers } from "../../../src/protocol/serve.ts";
import type { Sessions } from "../commands/sessions.ts";
import { EventStream } from "../events.ts";
import { codeOf } from "../linux/libc.ts";
import { shareOfMemory } from "../memory.ts";
import { giveTo, resolveFor, type User, userNamed } from "../users.ts";
import { readArchive, writeArchive } from "./archive.ts";
import { ChangeTrackers } from "./changes.ts";
import { describe, list, move, remove } from "./directories.ts";
import { gitClone } from "./git.ts";
import { Pollers } from "./pollers.ts";
import { readFile } from "./read.ts";
import { Watcher } from "./watcher.ts";
import { makeDirectories, writeFile } from "./write.ts";

type Place = { path: string; session?: string; user?: string };

const WATCH_BACKLOG = shareOfMemory(16 * MiB);

/** Runs an operation on `path`, and turns a system call's failure into an error that names both. */
export async function onPath<T>(path: string, operation: (path: string) => T | Promise<T>): Promise<T> {
  try {
    return await operation(path);
  } catch (error) {
    if (error instanceof SandloftError) throw error;
    throw fileError(codeOf(error) ?? "", path, messageOf(error));
  }
}

function watch(path: string, input: WatchInput, request: Request): Response {
  const watcher = new Watcher(path, input, (event) => {
    if (event.type === "stopped") events.end(event);
    else if (events.backlog < WATCH_BACKLOG) void events.send(event);
    else events.end({ type: "stopped", reason: "Changes came faster than they were read." });
  });
  const events = new EventStream<WatchEvent>(request);
  events.signal.addEventListener("abort", () => watcher.close());
  void events.send({ type: "watching", path, watchId: `watch-${randomName(10)}` });
  return events.response();
}

export function fileHandlers(sessions: Sessions): Handlers<typeof fileOperations> {
  const trackers = new ChangeTrackers();
  const pollers = new Pollers();
  const resolve = (path: string, session: string | undefined, user: User | undefined): string =>
    user ? resolveFor(user, path) : sessions.resolve(path, session);
  function at<T>(input: Place, operation: (path: string, user?: User) => T | Promise<T>): Promise<T> {
    const user = input.user === undefined ? undefined : userNamed(input.user);
    return onPath(resolve(input.path, input.session, user), (path) => operation(path, user));
  }

  return {
    readFile: (input, request) => at(input, (path) => readFile(path, request)),
    writeFile: (input, request) =>
      at(input, async (path, user) => {
        const mode = input.mode ? Number.parseInt(input.mode, 8) : undefined;
        return {
          path,
          size: await writeFile(path, request, {
            ...input,
            mode,
            user,
            attributes: input.attributes === undefined ? undefined : JSON.parse(input.attributes),
          }),
        };
      }),
    deleteFile(input) {
      if (beginsAtHome(input.path) && tidied(input.path) === "/~") {
        const message =
          'Refusing to delete "~". Give the home directory by its full path, or a directory of that name as "./~".';
        throw new SandloftError("PERMISSION_DENIED", message, { path: input.path });
      }
      return at(input, (path) => remove(path, input.recursive ?? false));
    },
    stat: (input) => at(input, (path) => describe(path, input.follow ?? false, input.details ?? false)),
    listDirectory: (input) => at(input, (path) => list(path, input)),
    makeDirectory: (input) =>
      at(input, (path, user) => {
        if (input.recursive && user) makeDirectories(path, user);
        else mkdirSync(path, { recursive: input.recursive ?? false });
        if (!input.recursive) giveTo(user, path);
        return { path };
      }),
    move: ({ from, to, exact = false, ...input }) =>
      at({ ...input, path: from }, async (path, user) => ({
        path: await move(path, resolve(to, input.session, user), exact, user),
      })),
    createWatcher: (input) => at(input, (path) => ({ id: pollers.create(path, input) })),
    pollWatcher: ({ id }) => pollers.take(id),
    deleteWatcher: ({ id }) => pollers.delete(id),
    readArchive: (input) => at(input, (path) => readArchive(path, input)),
    writeArchive: (input, request) =>
      at(input, async (path) => {
        const from = input.from && sessions.resolve(input.from, input.session);
        const body = from && (await onPath(from, () => readFile(from, new Request(request.url)))).body;
        await writeArchive(
          path,
          from ? { body: body || null, signal: request.signal } : request,
          input.replace ?? false,
        );
        return { path };
      }),
    watch: (input, request) => at(input, (path) => watch(path, input, request)),
    checkChanges: (input) => at(input, (path) => trackers.check(path, input, input.since)),
    gitClone: (input, request) => gitClone(input, sessions, request.signal),
  };
}
