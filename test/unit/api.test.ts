import { expect, test } from "vitest";
import { api } from "../../src/faces/api/app.ts";
import { exampleInputOf } from "../../src/faces/api/examples.ts";
import { listOperations } from "../../src/faces/api/reference.ts";

test.each([undefined, "", " "])("with the API key %j, every call is refused with the remedy", async (key) => {
  const response = await api.request(
    "/v1/sandboxes",
    { method: "POST", headers: { authorization: `Bearer ${key}` } },
    { SANDLOFT_API_KEY: key },
  );
  expect(response.status).toBe(503);
  expect((await response.json()).error.message).toContain("wrangler secret put SANDLOFT_API_KEY");
});

test("the OpenAPI document names each operation once, and declares every parameter of its paths", async () => {
  const { paths, components } = await (await api.request("/openapi.json")).json();
  const ids = [];
  for (const [path, methods] of Object.entries(paths)) {
    for (const { operationId, parameters = [] } of Object.values(methods)) {
      ids.push(operationId);
      const declared = parameters.filter((parameter) => parameter.in === "path").map(({ name }) => `{${name}}`);
      expect(declared).toEqual(path.match(/\{\w+\}/g) ?? []);
    }
  }
  expect(new Set(ids).size).toBe(ids.length);
  const exec = paths["/v1/sandboxes/{sandbox}/exec"].post;
  const { $ref } = exec.requestBody.content["application/json"].schema;
  expect(components.schemas[$ref.split("/").at(-1)].properties.timeoutMs.type).toBe("integer");
  expect(Object.keys(exec.responses[200].content)).toEqual(["application/json", "text/event-stream"]);
});

test("the OpenAPI document suits a generator", async () => {
  const text = await (await api.request("/openapi.json")).text();
  const { paths, components, tags } = JSON.parse(text);
  for (const [, name] of text.matchAll(/"#\/components\/schemas\/(\w+)"/g))
    expect(components.schemas).toHaveProperty(name);
  for (const { tags: own, requestBody, responses } of Object.values(paths).flatMap(Object.values)) {
    expect(tags).toContainEqual({ name: own[0] });
    for (const { content = {} } of [requestBody ?? {}, ...Object.values(responses)]) {
      const types = Object.keys(content);
      if (!types.includes("application/json")) continue;
      expect([types[0], content[types[0]].schema]).toEqual(["application/json", { $ref: expect.any(String) }]);
    }
  }
  const [create, exec] = [paths["/v1/sandboxes"].post, paths["/v1/sandboxes/{sandbox}/exec"].post];
  expect([create.requestBody.required, exec.requestBody.required]).toEqual([false, true]);
  expect(create.parameters).toMatchObject([{ name: "Idempotency-Key", in: "header" }]);
  expect(paths["/v1/sandboxes/{sandbox}/merge"].post["x-error-codes"]).toContain("MERGE_CONFLICT");
  const info = components.schemas[create.responses[201].content["application/json"].schema.$ref.split("/").at(-1)];
  expect(info.additionalProperties).not.toBe(false);
});

test("the example of each operation in /docs is a valid call", () => {
  const refused = listOperations().filter((each) => !each.operation.input.safeParse(exampleInputOf(each)).success);
  expect(refused.map(({ name }) => name)).toEqual([]);
});
