// E2B's API for a volume's files, which takes the volume's token in place of a key.
import { type Context, Hono } from "hono";
import * as z from "zod";
import type { VolumeInfo } from "../../protocol/catalog.ts";
import { ignoring } from "../../protocol/errors.ts";
import { flag, numeric, path } from "../../protocol/fields.ts";
import { readJson, validate } from "../../protocol/operation.ts";
import { tidied } from "../../protocol/paths.ts";
import { iso } from "../../protocol/time.ts";
import { bearerOf } from "../../protocol/tokens.ts";
import { BYTES } from "../../protocol/wire.ts";
import type { Env } from "../gateway/gateway.ts";
import { controlFailure, E2bError } from "./errors.ts";
import { gatewayOfPass } from "./passes.ts";
import { type Access, accessTo } from "./volume-access.ts";
import { findVolume, subjectOf } from "./volumes.ts";

/** Whom E2B gives a file that no one is named for. */
const NOBODY = 9090;

const id = numeric(
  z
    .int()
    .min(0)
    .max(2 ** 31),
).nullish();
const metadata = z.object({ uid: id, gid: id, mode: numeric(z.int().min(0).max(0o7777)).nullish() });
const query = metadata.extend({ path, force: flag.optional(), depth: numeric(z.int().min(1).max(10)).default(1) });

/** A script is given the volume's directory and a path in it, and fails with an HTTP status less 300. */
const PRELUDE = `root=$(realpath -- "$1"); p=$1$2; parent=\${p%/*}
fail() { echo "$2" >&2; exit $(($1 - 300)); }
inside() { case $(realpath -m -- "$1")/ in "$root"/*) ;; *) fail 400 "leads out of the volume";; esac; }
there() { [ -e "$p" ] || [ -L "$p" ] || fail 404 "does not exist"; }
show() { find "$p" "$@" -printf '%y\\0%p\\0%s\\0%m\\0%U\\0%G\\0%A@\\0%T@\\0%C@\\0%l\\0'; }
inside "$parent"; umask 0`;
const FIELDS = 10;
const TYPES: Record<string, string> = { f: "file", d: "directory", l: "symlink" };
const CODES: Record<number, string> = { 400: "bad_request", 401: "unauthorized", 404: "not_found", 409: "conflict" };

class Target {
  private constructor(
    readonly access: Access,
    readonly asked: z.infer<typeof query>,
  ) {}

  static async of({ env, req }: Context<{ Bindings: Env }>): Promise<Target> {
    let volume: VolumeInfo | undefined;
    const gateway = await gatewayOfPass(env, req.raw, bearerOf(req.raw), async (claimed) => {
      volume = await findVolume(claimed, req.param("id") ?? "").catch(ignoring("VOLUME_NOT_FOUND"));
      return volume && subjectOf(volume);
    });
    const asked = validate(query, req.query());
    const access = await accessTo(gateway, volume as VolumeInfo, req.method !== "GET");
    return new Target(access, { ...asked, path: tidied(asked.path) });
  }

  get path(): string {
    return this.access.root + this.asked.path;
  }

  /** Gives the entries that the script shows. */
  async run(script: string): Promise<object[]> {
    const { api, root } = this.access;
    const argv = ["sh", "-c", `${PRELUDE}\n${script}`, "sh", root, this.asked.path];
    const { exitCode, stdout, stderr, truncated } = await api.exec({ argv, cwd: "/" });
    if (truncated) throw new E2bError(400, "The listing is too long. Ask for less depth.");
    if (exitCode !== 0)
      throw new E2bError(
        exitCode >= 100 && exitCode < 110 ? exitCode + 300 : 400,
        `${this.asked.path} ${stderr.trim()}`,
      );
    const fields = stdout.split("\0");
    return Array.from({ length: Math.floor(fields.length / FIELDS) }, (_, i) => {
      const [type = "", whole = "", size, mode = "", uid, gid, ...rest] = fields.slice(i * FIELDS, (i + 1) * FIELDS);
      const [atime, mtime, ctime] = rest.slice(0, 3).map((seconds) => iso(Number(seconds) * 1000));
      const path = tidied(whole.slice(root.length));
      const numbers = { size: Number(size), mode: Number.parseInt(mode, 8), uid: Number(uid), gid: Number(gid) };
      return {
        name: path.split("/").at(-1),
        type: TYPES[type] ?? "unknown",
        path,
        ...numbers,
        atime,
        mtime,
        ctime,
        target: rest[3] || undefined,
      };
    });
  }

  /** Sets what is given, makes the change durable, and describes the path. */
  async settle({ uid, gid, mode }: z.infer<typeof metadata>): Promise<object | undefined> {
    const [entry] = await this.run(`there; inside "$p"; set -e
chown -h ${uid ?? ""}${gid === null || gid === undefined ? "" : `:${gid}`}'' "$p"
${mode === null || mode === undefined ? "" : `chmod 0${mode.toString(8).padStart(4, "0")} "$p"`}
show -maxdepth 0`);
    await this.access.api.call("save", {});
    return entry;
  }

  /** What a new file or folder needs first. `replaces` is the test for what `force` may replace. */
  prepare(replaces: string): Promise<unknown> {
    return this.run(
      this.asked.force
        ? `inside "$p"; [ ! -e "$p" ] || [ ${replaces} "$p" ] || fail 400 "is of the other kind"; mkdir -p "$parent"`
        : '[ ! -e "$p" ] && [ ! -L "$p" ] || fail 409 "exists"; [ -d "$parent" ] || fail 404 "has no parent folder"',
    );
  }
}

export const volumeContent = new Hono<{ Bindings: Env }>().basePath("/volumecontent/:id");
volumeContent.onError((error, { json }) => {
  const { status, message } = controlFailure(error);
  return json({ code: CODES[status] ?? "failed", message }, status as 400);
});

volumeContent.get("/file", async (context) => {
  const target = await Target.of(context);
  await target.run('there; inside "$p"');
  const { body } = await target.access.api.send("readFile", { path: target.path });
  return new Response(body, { headers: { "content-type": BYTES } });
});

volumeContent.put("/file", async (context) => {
  const target = await Target.of(context);
  await target.prepare("-f");
  await target.access.api.call("writeFile", { path: target.path }, { body: context.req.raw.body ?? new Uint8Array() });
  return context.json(await target.settle({ uid: NOBODY, gid: NOBODY, mode: 0o666, ...target.asked }), 201);
});

volumeContent.get("/dir", async (context) => {
  const target = await Target.of(context);
  const script = `there; [ -d "$p" ] || fail 400 "is no folder"; show -mindepth 1 -maxdepth ${target.asked.depth}`;
  return context.json(await target.run(script));
});

volumeContent.post("/dir", async (context) => {
  const target = await Target.of(context);
  await target.prepare("-d");
  await target.run('mkdir -p "$p"');
  return context.json(await target.settle({ uid: NOBODY, gid: NOBODY, mode: 0o777, ...target.asked }), 201);
});

volumeContent.get("/path", async (context) =>
  context.json((await (await Target.of(context)).run("there; show -maxdepth 0"))[0]),
);

volumeContent.patch("/path", async (context) => {
  const target = await Target.of(context);
  return context.json(await target.settle(await readJson(context.req.raw, metadata)));
});

volumeContent.delete("/path", async (context) => {
  const target = await Target.of(context);
  if (target.asked.path === "/") throw new E2bError(400, "The volume's own folder cannot be removed.");
  await target.run('there; rm -rf --one-file-system "$p"');
  await target.access.api.call("save", {});
  return context.body(null, 204);
});
