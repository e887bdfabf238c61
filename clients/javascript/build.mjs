// Compiles src/sdk, and what that imports, into this package. It needs the checkout's dependencies.
import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
// The stdout of `npm pack` is read by programs.
execFileSync("../../node_modules/.bin/tsc", ["--project", "."], { stdio: ["ignore", 2, 2] });
copyFileSync("../../LICENSE", "dist/LICENSE");
