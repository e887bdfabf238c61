import { expect } from "bun:test";
import { kernelOperations } from "../../src/protocol/code.ts";
import { Routes } from "../../src/sdk/routes.ts";
import { request } from "./agent.ts";

export const kernels = new Routes(kernelOperations, request);
let contexts = 0;

/** A function that runs cells in a new context. */
export function context(language, more = {}) {
  const spec = { id: `c${++contexts}`, language, cwd: "/workspace", ...more };
  const input = (code, options) => ({ code, context: spec, used: false, ...options });
  const run = (code, options) => kernels.call("runCell", input(code, options));
  return Object.assign(run, {
    stream: (code, options) => kernels.subscribe("runCell", input(code, options)),
    end: () => kernels.call("endKernel", { id: spec.id }),
    async value(code, options) {
      const { error, results } = await run(code, options);
      expect(error).toBeUndefined();
      return results.at(-1)?.text;
    },
  });
}
