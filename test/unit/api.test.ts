import { expect, test } from "vitest";
import { api } from "../../src/faces/api/app.ts";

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
  const { paths } = await (await api.request("/openapi.json")).json();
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
  expect(exec.requestBody.content["application/json"].schema.properties.timeoutMs.type).toBe("integer");
  expect(Object.keys(exec.responses[200].content)).toEqual(["application/json", "text/event-stream"]);
});
