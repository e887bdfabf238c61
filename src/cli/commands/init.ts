import type { Command } from "commander";
import type { Host } from "../host.ts";
import { projectFiles } from "../scaffold/files.ts";
import { findInstallation } from "../scaffold/installation.ts";
import { writeScaffold } from "../scaffold/write.ts";

const DETAILS = `
Files:
  wrangler.toml   the Worker's configuration, named after this folder
  src/index.ts    a Worker with an example route, previews and the HTTP API
  Dockerfile      the sandbox image, with a place for your own lines

Lines that .gitignore and .dockerignore lack are added to them.`;

export function addInit(program: Command, host: Host): void {
  program
    .command("init")
    .summary("start a project in this folder")
    .description("Start a project in this folder. It asks nothing, and overwrites nothing.")
    .addHelpText("after", DETAILS)
    .action(() => init(process.cwd(), host));
}

function init(dir: string, { packageRoot }: Host): void {
  const installation = findInstallation(dir);
  // The image is built from the project's copy of the package, which may be another version than the one running.
  const scaffold = projectFiles(dir, installation.packageRoot ?? packageRoot, installation);
  const changes = writeScaffold(dir, scaffold);
  const steps = [...(installation.packageRoot ? [] : ["npm install sandloft"]), "npx sandloft dev"];
  console.log(`${changes.join("\n")}\n\nNext:\n\n  ${steps.join("\n  ")}\n`);
  console.log("Then open /hello at the address that it prints, to run the example in src/index.ts.");
}
