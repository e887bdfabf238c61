import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { ignoring, messageOf } from "../../protocol/errors.ts";
import { storageName } from "../../protocol/fields.ts";
import { formatBytes, formatTime } from "../../protocol/format.ts";
import { KiB, LIMITS, MiB } from "../../protocol/limits.ts";
import { validate } from "../../protocol/operation.ts";
import type { Recipe } from "../../protocol/recipe.ts";
import { recipe as recipeSchema } from "../../protocol/recipe.ts";
import type { Sandloft, TemplateInfo } from "../../sdk/client.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson, collect, pairs } from "../options.ts";
import { gathered, type Json, plain, show, table } from "../print.ts";

const DETAILS = `
The file is a recipe as JSON if its name ends in .json, and otherwise a
single-stage Dockerfile. Its FROM names a template, or an image of wrangler.toml
such as "default". For any other FROM, choose what stands in for it with --image
or --from.

Examples:
  sandloft template build tools
  sandloft template build app ./app --from tools --build-arg VERSION=2
  sandloft template build tools -f recipe.json`;

interface BuildOptions extends Json, Pick<Recipe, "from" | "image" | "size"> {
  file?: string;
  buildArg?: string[];
  rebuild?: true;
}

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    throw new CliError(`${file} cannot be read as UTF-8 text: ${messageOf(error)}`);
  }
}

function readJsonRecipe(file: string, { buildArg }: BuildOptions): Recipe {
  if (buildArg) throw new CliError("--build-arg is only for a Dockerfile.");
  const text = readText(file);
  try {
    return validate(recipeSchema, JSON.parse(text));
  } catch (error) {
    throw new CliError(`${file}: ${messageOf(error)}`);
  }
}

/** What FROM names: a template if there is one, and otherwise an image of the deployment. */
async function baseOf(client: Sandloft, name: string): Promise<Pick<Recipe, "from" | "image">> {
  if (!storageName.safeParse(name).success) {
    const remedy = "Add it to wrangler.toml, or build on the default image with --image default.";
    throw new CliError(
      `FROM ${plain(name)}: a template is built on a template or on a deployed image, and this is neither. ${remedy}`,
    );
  }
  const template = await client.api.call("getTemplate", { name }).catch(ignoring("TEMPLATE_NOT_FOUND"));
  return template ? { from: name } : { image: name };
}

async function readRecipe(client: () => Sandloft, directory: string, options: BuildOptions): Promise<Recipe> {
  const { file = join(directory, "Dockerfile"), from, image, size } = options;
  const chosen = { ...((from ?? image) !== undefined && { from, image }), ...(size && { size }) };
  if (file.endsWith(".json")) return { ...readJsonRecipe(file, options), ...chosen };
  // Loaded here, so that no other command pays for the parser.
  const [{ readDockerfile }, { BuildContext }] = await Promise.all([
    import("../dockerfile/read.ts"),
    import("../dockerfile/context.ts"),
  ]);
  const given = pairs(options.buildArg, "--build-arg", (name) => process.env[name]);
  const { base, recipe, notes } = readDockerfile(readText(file), file, new BuildContext(directory), given);
  for (const note of notes) console.error(`note: ${note}`);
  return { ...recipe, ...((from ?? image) === undefined && (await baseOf(client(), base))), ...chosen };
}

function describe(all: TemplateInfo[]): string {
  const rows = all.map(({ name, status, version, createdAt, storedBytes, shared }) => [
    name,
    status,
    version,
    formatTime(createdAt),
    formatBytes(storedBytes),
    shared ? "yes" : "",
  ]);
  return table([["NAME", "STATUS", "VERSION", "CREATED", "STORED", "SHARED"], ...rows]);
}

export function addTemplateCommands(program: Command, host: Host): void {
  const templates = program.command("template").description("make, list, share and delete templates");
  const command = (name: string, description: string): Command =>
    addJson(templates.command(name)).description(description).argument("<name>");

  addJson(templates.command("ls"))
    .description("list the templates")
    .action(async (options: Json) => show(options, await gathered(connect(host).listTemplates()), describe));

  command("create", "make a template of a sandbox as it is now")
    .argument("<id>", "the sandbox")
    .option("--checkpoint <name>", "as it was then")
    .option("--keep-network", "keep its network policy too, with its secrets")
    .action(async (name: string, sandbox: string, options: Json & { checkpoint?: string; keepNetwork?: true }) => {
      const { checkpoint, keepNetwork } = options;
      const made = await connect(host).api.call("createTemplate", { name, sandbox, checkpoint, keepNetwork });
      show(options, made, () =>
        [describe([made]), ...made.leftOut.map((each) => `Left out: ${plain(each)}`)].join("\n"),
      );
    });

  command("info", "describe a template").action(async (name: string, options: Json) =>
    show(options, await connect(host).api.call("getTemplate", { name }), (found) =>
      `${describe([found])}\n${plain(found.error ?? "")}`.trim(),
    ),
  );

  command("logs", "print the output of its latest build").action(async (name: string, options: Json) =>
    show(options, await connect(host).api.call("templateLogs", { name }), ({ log }) => log.trimEnd()),
  );

  command("rm", "delete a template. Sandboxes made from it keep their files").action(
    async (name: string, options: Json) => {
      await connect(host).api.call("deleteTemplate", { name });
      show(options, { name }, () => "");
    },
  );
  addJson(templates.command("share"))
    .description("let every tenant create sandboxes from one of the operator's templates")
    .argument("<name>")
    .option("--stop", "share it no longer")
    .action(async (name: string, options: Json & { stop?: boolean }) => {
      const template = await connect(host).api.call("shareTemplate", { name, shared: !options.stop });
      show(options, template, ({ shared }) => `Template '${name}' is ${shared ? "" : "not "}shared.`);
    });

  addJson(templates.command("build"))
    .description("build the next version of a template, unless its recipe is unchanged")
    .argument("<name>")
    .argument("[folder]", "where COPY reads from", ".")
    .option("-f, --file <path>", "the recipe; Dockerfile in that folder unless set")
    .option("--build-arg <NAME=value>", "give an ARG its value (repeatable)", collect)
    .option("--image <name>", "build on this image of wrangler.toml")
    .option("--from <template>", "build on this template")
    .option("--size <type>", "the instance type of the build, and of the template's sandboxes")
    .option("--rebuild", "build even if nothing has changed")
    .addHelpText("after", DETAILS)
    .action(async (name: string, directory: string, options: BuildOptions) => {
      const recipe = await readRecipe(() => connect(host), directory, options);
      if (Buffer.byteLength(JSON.stringify(recipe)) > LIMITS.jsonBytes - KiB) {
        throw new CliError(
          `The recipe is over ${LIMITS.jsonBytes / MiB} MiB, with its files as base64. Leave some out with .dockerignore, or fetch them with RUN.`,
        );
      }
      let built = false;
      const onLog = (text: string): void => {
        built = true;
        process.stderr.write(text);
      };
      const template = await connect(host).buildTemplate(name, recipe, { rebuild: options.rebuild, onLog });
      show(
        options,
        template,
        ({ version }) => `Version ${version} of template '${name}' is ${built ? "ready" : "up to date"}.`,
      );
    });
}
