import { Hono } from "hono";
import * as z from "zod";
import { encodeText, streamOf } from "../../protocol/bytes.ts";
import { type CellEvent, type Language, languageOf } from "../../protocol/code.ts";
import { failedWith, ignoring } from "../../protocol/errors.ts";
import { readJson } from "../../protocol/operation.ts";
import { resolveFrom } from "../../protocol/paths.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { E2bError, insideFailure, unsupported } from "./errors.ts";
import { apiOf, HOME, type InsideEnv } from "./inside.ts";

/** E2B lists these two before anything has run. Here a kernel starts at its context's first cell. */
const PRESENT = ["python", "javascript"];
const DEFAULT_PREFIX = "e2b-";

/** Cells run as root and commands as `user`, who must be able to change what a cell has made. */
const MANNER = { umask: 0, showSavedImages: true };

const execution = z.object({
  code: z.string(),
  context_id: z.string().nullish(),
  language: z.string().nullish(),
  env_vars: z.record(z.string(), z.string()).nullish(),
});

function checkedLanguage(name: string | null | undefined): Language {
  const language = languageOf(name ?? "python");
  if (!language) throw unsupported(`the language "${name}"`, "That is no language's name.");
  return language;
}

function defaultLanguageOf(id: string): Language | undefined {
  return id.startsWith(DEFAULT_PREFIX) ? languageOf(id.slice(DEFAULT_PREFIX.length)) : undefined;
}

/** Runs `work`, making the context first if it is a default one that is not there yet. */
async function withContext<T>(api: SandboxApi, id: string, work: () => Promise<T>): Promise<T> {
  const language = defaultLanguageOf(id);
  try {
    return await work();
  } catch (error) {
    if (!language || !failedWith(error, "CONTEXT_NOT_FOUND")) throw error;
  }
  await api.call("createContext", { id, language, cwd: HOME }).catch(ignoring("CONTEXT_EXISTS"));
  return work();
}

function* linesOf(event: Exclude<CellEvent, { type: "error" }> | undefined): Generator<object> {
  const timestamp = Date.now() * 1e6;
  if (!event) yield { type: "keepalive" };
  else if (event.type === "start") yield { type: "number_of_executions", execution_count: event.executionCount };
  else if (event.type === "result") {
    const { main, metadata: _, ...forms } = event.result;
    // E2B takes the outer quotes off a string's representation.
    yield { type: "result", is_main_result: main, ...forms, text: forms.text?.replace(/^(['"])(.*)\1$/s, "$2") };
  } else if (event.type !== "end") yield { type: event.type, text: event.data, timestamp };
  else {
    const { error, reset, truncated } = event;
    // E2B has no field for either, and neither may pass unsaid.
    for (const note of [reset, truncated && "The output passed its cap, and the rest was left out."]) {
      if (note) yield { type: "stderr", text: `[sandloft] ${note}\n`, timestamp };
    }
    if (error) yield { type: "error", name: error.name, value: error.message, traceback: error.traceback.join("\n") };
    yield { type: "end_of_execution" };
  }
}

/** The routes of E2B's code interpreter. */
export const interpreter = new Hono<InsideEnv>();

interpreter.post("/execute", async (context) => {
  const { code, context_id, language, env_vars } = await readJson(context.req.raw, execution);
  if (context_id && language) throw new E2bError(400, "Only one of context_id or language can be provided");
  const api = apiOf(context);
  const id = context_id ?? DEFAULT_PREFIX + checkedLanguage(language);
  const source = await withContext(api, id, () =>
    api.streamCode({ code, context: id, env: env_vars ?? undefined, ...MANNER }),
  );
  const encode = (line: object): Uint8Array => encodeText(`${JSON.stringify(line)}\n`);
  async function* lines(): AsyncGenerator<Uint8Array> {
    try {
      for await (const event of source) yield* Array.from(linesOf(event), encode);
    } catch (error) {
      // A stream that just ends counts as a success.
      yield encode({ type: "error", name: "SandboxError", value: insideFailure(error).message, traceback: "" });
      // Only a broken connection makes the SDK ask whether the sandbox was killed, and throw its error for that.
      if (failedWith(error, "OPERATION_INTERRUPTED", "CONTAINER_LOST", "SANDBOX_NOT_FOUND")) throw error;
    }
  }
  const headers = { "content-type": "application/x-ndjson", "cache-control": "no-cache, no-transform" };
  return new Response(streamOf(lines(), source.close), { headers });
});

interpreter.post("/contexts", async (context) => {
  const asked = await readJson(
    context.req.raw,
    z.object({ language: z.string().nullish(), cwd: z.string().nullish() }),
  );
  const input = { language: checkedLanguage(asked.language), cwd: resolveFrom(HOME, asked.cwd ?? ".") };
  const { id, language, cwd } = await apiOf(context).call("createContext", input);
  return context.json({ id, language, cwd });
});

interpreter.get("/contexts", async (context) => {
  const present = PRESENT.map((language) => ({ id: DEFAULT_PREFIX + language, language, cwd: HOME }));
  const others = (await apiOf(context).call("listContexts", {})).contexts.filter(
    ({ id }) => !present.some((each) => each.id === id),
  );
  return context.json([...present, ...others.map(({ id, language, cwd }) => ({ id, language, cwd }))]);
});

for (const [method, path, operation] of [
  ["DELETE", "/contexts/:id", "deleteContext"],
  ["POST", "/contexts/:id/restart", "restartContext"],
] as const) {
  interpreter.on(method, path, async (context) => {
    const [api, id] = [apiOf(context), context.req.param("id")];
    await withContext(api, id, () => api.call(operation, { id }));
    return context.json({});
  });
}
