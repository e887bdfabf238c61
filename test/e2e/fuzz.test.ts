// Seeded requests for every operation of the OpenAPI document, well formed and not: never a 500, never a hang.
import * as fc from "fast-check";
import { expect } from "vitest";
import { Box, call, origin, send, test } from "./client.ts";

const SEED = Number(process.env.SANDLOFT_FUZZ_SEED ?? 1);
const RUNS = Number(process.env.SANDLOFT_FUZZ_RUNS ?? 12);
const { paths, components, "x-error-codes": commonCodes } = await (await fetch(`${origin}/openapi.json`)).json();

const awkward = fc.constantFrom(
  ...[
    "",
    "a",
    "a",
    "dir",
    "dir/file",
    "dir/file/x",
    "loop",
    "fifo",
    "/proc/1/mem",
    "/dev/full",
    "/dev/null",
    "true",
    "0",
  ],
  ...[
    "%",
    "%zz",
    "-",
    "\0",
    "\ud800",
    "語🙂",
    "a\r\nb",
    "(",
    "[",
    "*",
    "__proto__",
    "constructor",
    "x".repeat(300),
    "x/".repeat(3000),
  ],
);
const anything = fc.oneof(awkward, fc.jsonValue({ maxDepth: 1 }), fc.constantFrom(-1, 0.5, 2 ** 31, 2 ** 53, 1e308));

function valuesOf(schema) {
  if (schema.$ref) return valuesOf(components.schemas[schema.$ref.split("/").at(-1)]);
  const { minimum = 0, maximum = 1000, properties = {}, required = [] } = schema;
  if (schema.enum || "const" in schema) return fc.constantFrom(...(schema.enum ?? [schema.const]));
  if (schema.anyOf) return fc.oneof(...schema.anyOf.map(valuesOf));
  if (schema.type === "boolean") return fc.boolean();
  if (schema.type === "integer" || schema.type === "number")
    return fc.constantFrom(minimum, maximum, minimum + 1, 3000);
  if (schema.type === "array") return fc.array(nearly(schema.items ?? {}), { maxLength: 2 });
  if (schema.type !== "object") return awkward;
  if (!schema.properties) return fc.dictionary(awkward, nearly(schema.additionalProperties ?? {}), { maxKeys: 2 });
  // Few optional fields at a time, or hardly any request would get past validation.
  const keys = Object.keys(properties);
  return fc
    .subarray(keys, { maxLength: Math.min(3, keys.length) })
    .chain((chosen) =>
      fc.record(Object.fromEntries([...required, ...chosen].map((key) => [key, nearly(properties[key])]))),
    );
}
const nearly = (schema) => fc.oneof({ arbitrary: valuesOf(schema), weight: 12 }, { arbitrary: anything, weight: 1 });

function requestsOf({ parameters = [], requestBody }) {
  const named = parameters.filter((each) => each.name !== "sandbox" && each.in !== "header");
  const fields = valuesOf({
    type: "object",
    properties: Object.fromEntries(named.map(({ name, schema }) => [name, schema])),
    required: named.filter(({ required }) => required).map(({ name }) => name),
  });
  const json = requestBody?.content["application/json"]?.schema;
  const body = json
    ? nearly(json).map((value) => JSON.stringify(value))
    : requestBody
      ? fc.uint8Array({ size: "large" })
      : fc.constant();
  return fc.sample(fc.tuple(fields, body), { seed: SEED, numRuns: RUNS });
}

const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value)).toWellFormed();

/** Those that start or end a container each time that they succeed, and are tried by the lifecycle's own tests. */
const SLOW = ["sleep", "destroy"];

test("no request gets a 500, an undeclared error or no answer", { timeout: 30_000 * RUNS }, async ({ create }) => {
  const problems = [];
  const statuses = new Set();
  let box = null;
  const renew = async () => {
    await box?.destroy();
    box = await create();
    await box.sh("mkdir dir; echo x >dir/file; ln -s loop loop; mkfifo fifo");
    await box.post("/processes", { id: "a", command: "echo hi" });
    await box.post("/checkpoints", { name: "a" });
  };
  await renew();
  for (const [template, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const { operationId } = operation;
      if (!template.startsWith("/v1") || SLOW.includes(operationId)) continue;
      for (const [fields, body] of await requestsOf(operation)) {
        const query = new URLSearchParams();
        let path = template.slice(3).replace("{sandbox}", box.id);
        for (const [name, value] of Object.entries(fields)) {
          // An empty or dotted segment would make it another route's request.
          if (path.includes(`{${name}}`))
            path = path.replace(`{${name}}`, () => encodeURIComponent(textOf(value).replace(/^\.*$/, "a")));
          else query.set(name, textOf(value));
        }
        const described = `${operationId} ${`${path}?${query}`.slice(0, 200)} ${String(body).slice(0, 300)}`;
        const hangUp = new AbortController();
        const signal = AbortSignal.any([hangUp.signal, AbortSignal.timeout(20_000)]);
        try {
          const response = await send(method.toUpperCase(), `${path}?${query}`, body, { signal });
          statuses.add(response.status);
          const reply = response.headers.get("content-type")?.includes("json") ? await response.json() : undefined;
          if (response.status === 500) problems.push(`${described}: ${JSON.stringify(reply).slice(0, 300)}`);
          else if (reply?.error?.code && ![...commonCodes, ...operation["x-error-codes"]].includes(reply.error.code))
            problems.push(`${operationId} does not declare ${reply.error.code}`);
          if (response.ok && ["create", "fork"].includes(operationId)) await new Box(reply.id).destroy();
          if (response.ok && /create(Template|Volume)/.test(operationId)) await call("DELETE", `${path}/${reply.name}`);
        } catch (error) {
          problems.push(`${described}: ${error.message}`);
        }
        hangUp.abort();
      }
      if (operationId === "update") await renew();
    }
  }
  expect([...new Set(problems)]).toEqual([]);
  expect([...statuses]).toEqual(expect.arrayContaining([200, 201, 204, 400, 404, 409]));
  expect(await box.sh("echo alive", { cwd: "/" })).toBe("alive\n");
});
