import { Hono } from "hono";
import { encodeText, randomName } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { createOperation } from "../protocol/control.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { sandboxId } from "../protocol/ids.ts";
import { parseInput, readJsonBody, validate } from "../protocol/operation.ts";
import { answerErrors } from "../protocol/serve.ts";
import { CATALOG, SANDBOX_ORIGIN, type SandboxNamespace, SHELVES_ORIGIN, stubOf } from "../sandbox/address.ts";
import { requireKey } from "./auth.ts";
import { openApiDocument } from "./openapi.ts";

export interface Env {
  Sandbox: SandboxNamespace;
  SANDLOFT_API_KEY?: string;
}

const ID_LENGTH = 20;

async function toObject(env: Env, name: string, url: string, request: Request | RequestInit): Promise<Response> {
  try {
    return await stubOf(env.Sandbox, name).fetch(url, request as RequestInit);
  } catch (error) {
    const message = `The sandbox's object was reset during this call (${messageOf(error)}). Check what the call did before you repeat it.`;
    throw new SandloftError("OPERATION_INTERRUPTED", message);
  }
}

/** What follows the first `count` segments of the path, as it was sent. */
function rest(request: Request, count: number): string {
  const { pathname, search } = new URL(request.url);
  return `/${pathname
    .split("/")
    .slice(count + 1)
    .join("/")}${search}`;
}

/** The HTTP API. It checks the key and finds the object, which does the rest. */
export const api = new Hono<{ Bindings: Env }>();
answerErrors(api);

api.get("/health", (context) => context.json({ ok: true }));
api.get("/openapi.json", (context) => context.json(openApiDocument()));
api.use("/v1/*", requireKey);

api.post("/v1/sandboxes", async ({ env, req }) => {
  const input = parseInput(createOperation, req.url, {}, await readJsonBody(req.raw));
  const key = req.header("idempotency-key");
  const digest = key && hashOf(encodeText(key));
  // The same key must lead to the same object.
  const id = input.id ?? (digest ? digest.slice(0, ID_LENGTH) : randomName(ID_LENGTH));
  const headers: HeadersInit = digest ? { "idempotency-key": digest } : {};
  return toObject(env, id, `${SANDBOX_ORIGIN}/`, { method: "POST", headers, body: JSON.stringify(input) });
});

api.all("/v1/sandboxes/:id/*", (context) => {
  const { env, req } = context;
  const id = validate(sandboxId, req.param("id"));
  const path = rest(req.raw, 3);
  // At the object, this is the route that creates.
  if (req.method === "POST" && /^\/($|\?)/.test(path)) return context.notFound();
  return toObject(env, id, SANDBOX_ORIGIN + path, req.raw);
});

api.all("/v1/:shelf{templates|volumes}/*", ({ env, req }) =>
  toObject(env, CATALOG, SHELVES_ORIGIN + rest(req.raw, 1), req.raw),
);
