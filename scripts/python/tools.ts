import { join } from "node:path";
import { condaPrefix } from "../conda.mjs";

const PACKAGES = ["python=3.11", "pip", "httpx", "pytest", "hatchling", "ruff=0.16", "mypy=2"];

/** One of the programs that check, build and test the Python code, on the oldest Python that the client supports. */
export function pythonTool(name: string): string {
  return join(condaPrefix("python-tools-1", ...PACKAGES), "bin", name);
}
