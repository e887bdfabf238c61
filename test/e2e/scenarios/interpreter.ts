import assert from "node:assert/strict";
import { CodeInterpreter, ContextNotFoundError, SandboxError, SandboxSecurityError } from "../../../src/index.ts";
import { eventsOf, fails, like, scenario } from "../worker/scenario.ts";

scenario("interpreter: contexts, results and errors have the shapes of 0.x", async ({ box }) => {
  const context = await box.createCodeContext({ cwd: "/etc", envVars: { A: "a" } });
  like(context, { language: "python", cwd: "/etc" });
  assert.ok(context.createdAt instanceof Date && context.lastUsed instanceof Date);
  const code = "import os\nx = 42\nprint(os.getcwd(), os.environ['A'], os.environ['B'])\nx";
  like(await box.runCode(code, { context, envVars: { B: "b" } }), {
    code,
    logs: { stdout: ["/etc a b\n"], stderr: [] },
    results: [{ text: "42" }],
    error: undefined,
    executionCount: 1,
  });
  // With no context, the first of the language.
  like((await new CodeInterpreter(box).runCode("x")).results, [{ text: "42" }]);
  like((await (await box.createSession()).runCode("[1]", { language: "ts" })).results, [{ json: [1] }]);
  like((await box.runCode("\nx.y")).error, { name: "AttributeError", message: /no attribute/, lineNumber: 2 });
  like(await box.listCodeContexts(), [{ id: context.id }, { language: "typescript" }]);
  await box.deleteCodeContext(context.id);
  await fails(box.runCode("1", { context }), ContextNotFoundError, { code: "CONTEXT_NOT_FOUND" });
  await fails(box.deleteCodeContext(context.id), ContextNotFoundError);
  await fails(box.createCodeContext({ language: "cobol" }), SandboxSecurityError, { code: "INVALID_LANGUAGE" });
});

scenario("interpreter: callbacks are live, and a signal or a timeout interrupts", async ({ box }) => {
  const heard = [];
  const controller = new AbortController();
  const result = await box.runCode(
    "import sys\ny = 1\nprint('e', file=sys.stderr)\ndisplay(2)\nprint('o')\nwhile True: pass",
    {
      signal: controller.signal,
      onStderr: ({ text, timestamp }) => heard.push(text.trim() && typeof timestamp),
      onResult: (result) => heard.push(result.formats().join()),
      onStdout: () => controller.abort(),
      onError: ({ name }) => heard.push(name),
    },
  );
  like([heard.filter(Boolean), result.results], [["number", "text", "AbortError"], [{ text: "2" }]]);
  like((await box.runCode("y = 2", { signal: controller.signal })).error, { name: "AbortError" });
  like((await box.runCode("while True: pass", { timeout: 100 })).error, { name: "TimeoutError" });
  await box.setEnvVars({ LATER: "set" });
  like(await eventsOf(box.runCodeStream("import os; print(os.environ['LATER'], end=''); y")), [
    { type: "stdout", text: "set" },
    { type: "result", text: "1" },
    { type: "execution_complete" },
  ]);
  like(await eventsOf(box.runCodeStream("1 / 0")), [{ type: "error", ename: "ZeroDivisionError" }]);
  like((await box.runCode("print('語' * 2_700_000); 'x' * 10_000_000")).logs.stdout[0].length, 2_700_001);
});

scenario("interpreter: an image without Python says so, with the remedy", async ({ own }) => {
  const box = own({ image: "slim" });
  const message = /Python interpreter not available.*-python.*pip install ipython/;
  await fails(box.createCodeContext(), SandboxError, { code: "PYTHON_NOT_AVAILABLE", message });
  like(await box.listCodeContexts(), []);
  await fails(box.runCodeStream("1"), SandboxError, { code: "PYTHON_NOT_AVAILABLE" });
});
