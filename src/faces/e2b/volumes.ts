// E2B's volumes are ours.
import { Hono } from "hono";
import * as z from "zod";
import type { VolumeInfo } from "../../protocol/catalog.ts";
import { failedWith } from "../../protocol/errors.ts";
import { storageName } from "../../protocol/fields.ts";
import { readJson } from "../../protocol/operation.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { E2bError } from "./errors.ts";
import { passFor } from "./passes.ts";
import { dismissKeeper } from "./volume-access.ts";

/** The SDK never asks for a new token by itself. */
const TOKEN_MS = 24 * 3_600_000;

/** Our names have no capitals, and E2B's have no dots. */
export function storedName(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `${letter.toLowerCase()}..`);
}

function listedOf({ name }: VolumeInfo): object {
  return { volumeID: name, name: name.replace(/([a-z])\.\./g, (_, letter) => letter.toUpperCase()) };
}

/** A later volume of the same name is another. */
export function subjectOf({ name, createdAt }: VolumeInfo): string {
  return `volume ${name} ${createdAt}`;
}

export function findVolume(gateway: Gateway, name: string): Promise<VolumeInfo> {
  if (!storageName.safeParse(name).success) throw new E2bError(404, `There is no volume '${name.slice(0, 100)}'.`);
  return gateway.catalog.call("getVolume", { name });
}

async function accessOf(gateway: Gateway, volume: VolumeInfo): Promise<object> {
  return { ...listedOf(volume), token: await passFor(gateway, subjectOf(volume), TOKEN_MS) };
}

export const volumes = new Hono<{ Bindings: Gateway }>();

volumes.post("/volumes", async ({ env: gateway, req, json }) => {
  const rule = 'must be letters, digits, "-" or "_", and begin with a letter or a digit';
  const { name } = await readJson(req.raw, z.object({ name: z.string().regex(/^[^\W_][\w-]*$/, rule) }));
  const volume = await gateway.catalog.call("createVolume", { name: storedName(name) }).catch((error) => {
    throw failedWith(error, "VOLUME_EXISTS") ? new E2bError(400, error.message) : error;
  });
  return json(await accessOf(gateway, volume), 201);
});

volumes.get("/volumes", async ({ env: gateway, json }) => {
  const all: VolumeInfo[] = [];
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page: { volumes: VolumeInfo[]; cursor: string | null } = await gateway.catalog.call("listVolumes", {
      cursor,
    });
    all.push(...page.volumes);
    cursor = page.cursor;
  }
  return json(all.map(listedOf));
});

volumes.get("/volumes/:id", async ({ env: gateway, req, json }) =>
  json(await accessOf(gateway, await findVolume(gateway, req.param("id")))),
);

volumes.delete("/volumes/:id", async ({ env: gateway, req, body }) => {
  const { name } = await findVolume(gateway, req.param("id"));
  await dismissKeeper(gateway, name);
  await gateway.catalog.call("deleteVolume", { name });
  return body(null, 204);
});
