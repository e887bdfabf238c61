// The programs that run cells, and what to say where the image lacks one.
import { SandloftError } from "../../../src/protocol/errors.ts";
import nodeSource from "./kernel.cjs" with { type: "text" };
import kernel from "./kernel.py" with { type: "text" };
import sandloft_charts from "./sandloft_charts.py" with { type: "text" };
import sandloft_jupyter from "./sandloft_jupyter.py" with { type: "text" };
import sandloft_tables from "./sandloft_tables.py" with { type: "text" };
import sandloft_variables from "./sandloft_variables.py" with { type: "text" };
import sandloft_wire from "./sandloft_wire.py" with { type: "text" };

export interface Runtime {
  program: string;
  /** `mark` is that of its frames. */
  args(mark: string): string[];
  /** What it reads from descriptor 3 as it starts. */
  source: string;
  notAvailable(cause: string): SandloftError;
}

/** Runs each of the modules that it is given, in order. */
const PYTHON_LOADER = `import json, os, sys, types
for name, text in json.loads(os.pread(3, 1 << 20, 0)).items():
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(text, "<sandloft>", "exec"), module.__dict__)`;

export const PYTHON: Runtime = {
  program: "python3",
  args: (mark) => ["-u", "-c", PYTHON_LOADER, mark],
  source: JSON.stringify({
    sandloft_wire,
    sandloft_tables,
    sandloft_charts,
    sandloft_variables,
    sandloft_kernel: kernel,
  }),
  notAvailable: (cause) =>
    new SandloftError(
      "PYTHON_NOT_AVAILABLE",
      `Python interpreter not available: ${cause}. Use Sandloft's own image, which needs no "-python" variant, or add python3 to yours and run "pip install ipython".`,
    ),
};

export const NODE: Runtime = {
  program: "node",
  // Without the flag, Node aborts when a callback is interrupted.
  args: (mark) => [
    "--no-force-async-hooks-checks",
    "-e",
    'vm.runInThisContext("(function(require){"+fs.readFileSync("/proc/self/fd/3")+"})","[eval]")(require)',
    mark,
  ],
  source: nodeSource,
  notAvailable: (cause) =>
    new SandloftError(
      "JAVASCRIPT_NOT_AVAILABLE",
      `JavaScript interpreter not available: ${cause}. Use Sandloft's own image, or add Node 22 or later to yours.`,
    ),
};

export function jupyterFor(language: string): Runtime {
  return {
    program: "python3",
    args: (mark) => [...PYTHON.args(mark), language],
    source: JSON.stringify({ sandloft_wire, sandloft_jupyter }),
    notAvailable: (cause) =>
      new SandloftError(
        "VALIDATION_FAILED",
        `Unsupported language '${language}'. There are python, javascript, typescript and bash. For any other, install jupyter_client and a Jupyter kernel. Trying Jupyter gave: ${cause}.`,
        { language },
      ),
  };
}
