import { runSidecar } from "./sidecar.ts";

await runSidecar(process.argv.slice(2));
