// What `sandloft deploy` runs, once it has a current Node.
import { examine } from "../src/cli/doctor/examine.ts";
import { reportingErrors } from "./common.mjs";
import { deploy } from "./deploy/deploy.ts";

process.exitCode = await reportingErrors(() =>
  deploy(process.cwd(), process.argv.slice(2), (url, apiKey) =>
    examine(() => ({ url, apiKey, source: "this deploy" }), { full: true }),
  ),
);
