// The bridge's routes that concern no one sandbox.
import { Hono } from "hono";
import { html } from "hono/html";
import { requireOperator } from "../../protocol/tokens.ts";
import { VERSION } from "../../protocol/wire.ts";
import { statsOf } from "./pool.ts";
import { type Bindings, OK, route } from "./route.ts";

/** Each route as a method and a path. */
export function aboutRoutes(all: () => { method: string; path: string }[]): Hono<{ Bindings: Bindings }> {
  const about = new Hono<{ Bindings: Bindings }>();
  const listed = (prefix: string): [string, string][] =>
    all().map(({ method, path }) => [method, prefix + path.replace(/:(\w+)(\{.*?\})?/g, "{$1}")]);

  about.get(
    "/pool/stats",
    route("pool_error", async ({ json }, gateway) => json(await statsOf(gateway))),
  );
  for (const [path, operation] of [
    ["prime", "warmPool"],
    ["shutdown-prewarmed", "emptyPool"],
  ] as const) {
    about.post(
      `/pool/${path}`,
      route("pool_error", async ({ json }, gateway) => {
        requireOperator(gateway.caller);
        await gateway.fleet.call(operation, {});
        return json(OK);
      }),
    );
  }

  about.get(
    "/openapi.json",
    route("", async ({ env, json }) => {
      const paths: Record<string, object> = {};
      for (const [method, path] of listed(env.prefix)) {
        const parameters = Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => ({
          name,
          in: "path",
          required: true,
          schema: { type: "string" },
        }));
        const responses = { default: { description: "As Cloudflare's bridge answers." } };
        paths[path] = { ...paths[path], [method.toLowerCase()]: { parameters, responses } };
      }
      return json({ openapi: "3.1.0", info: { title: "The sandbox bridge", version: VERSION }, paths });
    }),
  );
  about.on(
    "GET",
    ["/openapi", "/openapi.html"],
    route("", async (context) => {
      const items = listed(context.env.prefix).map((each) => html`<li><code>${each.join(" ")}</code></li>`);
      return context.html(html`<!doctype html><title>The sandbox bridge</title><ul>${items}</ul>`);
    }),
  );
  return about;
}
