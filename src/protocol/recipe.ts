// How a template is built.

import { z } from "zod";
import { argument, env, name, path, storageName } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import { serviceSpecs } from "./services.ts";
import { settingsPatch } from "./settings.ts";

function hasOneOf(names: string[]): (value: Record<string, unknown>) => boolean {
  return (value) => names.filter((each) => value[each] !== undefined).length === 1;
}

const copy = z
  .strictObject({
    to: path.describe("The file or, for an archive, the directory."),
    name: name.optional().describe("If `to` turns out to be a directory, the file goes in it under this name."),
    text: z.string().optional(),
    base64: z.base64().optional(),
    archive: z.base64().optional().describe("A tar file, plain or gzipped."),
    mode: z
      .string()
      .regex(/^0?[0-7]{3,4}$/, 'must be octal, such as "755"')
      .optional(),
    owner: name.optional().describe("As chown takes it. root unless set."),
  })
  .refine(hasOneOf(["text", "base64", "archive"]), 'must have exactly one of "text", "base64" and "archive"')
  .refine(
    ({ archive, mode, name }) => archive === undefined || (mode ?? name) === undefined,
    'an archive has its own modes and names, and takes no "mode" or "name"',
  );
export type CopyStep = z.infer<typeof copy>;

const STEP_KINDS = ["run", "copy", "env", "workdir", "user"];

const step = z
  .strictObject({
    run: z
      .union(
        [argument.min(1), z.array(argument).min(1).max(10_000)],
        "must be a command of under 128 KiB, or a list of arguments",
      )
      .optional()
      .describe("A command for bash, or a program and its arguments."),
    with: env.optional().describe("Variables for this `run` alone. The log does not show them."),
    copy: copy.optional(),
    env: env.optional().describe("For the later steps, and for every sandbox."),
    expand: z
      .boolean()
      .optional()
      .describe("In `env`, $NAME and its form with braces stand for a variable's value, and $$ for $."),
    workdir: path.optional().describe("For the later steps. It is made if it is not there."),
    user: name.optional().describe("For the later steps."),
  })
  .refine(hasOneOf(STEP_KINDS), `must have exactly one of ${STEP_KINDS.map((kind) => `"${kind}"`).join(", ")}`)
  .refine((each) => each.expand === undefined || each.env !== undefined, '"expand" needs "env"')
  .refine((each) => each.with === undefined || each.run !== undefined, '"with" needs "run"');
export type Step = z.infer<typeof step>;

export const recipe = z.strictObject({
  steps: z.array(step).max(LIMITS.recipeSteps),
  from: storageName.optional().describe("A template to build on, in place of an image."),
  ...settingsPatch.pick({ image: true, size: true, persist: true, exclude: true }).shape,
  services: serviceSpecs.optional().describe("Every sandbox runs them. They do not run during the build."),
});
export type Recipe = z.infer<typeof recipe>;

/** One line, for a log or an error. */
export function describeStep({ run, copy, env, workdir, user }: Step): string {
  const text =
    run !== undefined
      ? `run ${[run].flat().join(" ")}`
      : copy
        ? `copy ${copy.to}`
        : env
          ? `env ${Object.keys(env).join(" ")}`
          : workdir !== undefined
            ? `workdir ${workdir}`
            : `user ${user}`;
  const line = text.replace(/\s+/g, " ");
  return line.length > 200 ? `${line.slice(0, 200).toWellFormed()}…` : line;
}
