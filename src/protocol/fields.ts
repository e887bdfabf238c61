import * as z from "zod";
import { encodeText } from "./bytes.ts";
import { LIMITS } from "./limits.ts";
import { isCanonical, isWithin } from "./paths.ts";

/** Text that reaches a system call, which ends a string at its first NUL. */
export const systemText = z.string().refine((text) => !text.includes("\0"), "must not contain a NUL byte");

export const argument = systemText.refine(
  (text) => text.length * 3 <= LIMITS.argumentBytes || encodeText(text).length <= LIMITS.argumentBytes,
  `must be under ${LIMITS.argumentBytes + 1} bytes, which is Linux's limit; pass it as stdin or in a file`,
);

export const path = systemText
  .min(1, "must not be empty")
  .max(LIMITS.pathLength, `must be at most ${LIMITS.pathLength} characters`);

/** The name of a session, a process or the like. It stands in a URL path, where "." and ".." vanish. */
export const name = systemText
  .min(1, "must not be empty")
  .max(256)
  .refine((text) => text !== "." && text !== "..", 'must not be "." or ".."');

export const env = z
  .record(z.string(), argument.nullable())
  .superRefine((variables, context) => {
    for (const [key, value] of Object.entries(variables)) {
      if (!/^[A-Za-z_][A-Za-z0-9_]*$/.test(key)) {
        const message = `Invalid environment variable name ${JSON.stringify(key)}: use letters, digits and "_"`;
        context.addIssue({ code: "custom", message });
      } else if (!argument.safeParse(`${key}=${value}`).success) {
        context.addIssue({ code: "custom", message: `${key} is too long for Linux together with its name` });
      }
    }
  })
  .refine(
    (variables) => encodeText(JSON.stringify(variables)).length <= LIMITS.envBytes,
    `must total at most ${LIMITS.envBytes} bytes`,
  )
  .describe("Environment variables. null unsets one.");
export type Env = z.infer<typeof env>;

export const timeoutMs = z.int().min(1).max(LIMITS.timeoutMs);
export const anyPort = z.int().min(1).max(65535);

// A query string has only text, so these take either form.
export const flag = z.preprocess(
  (value) => (value === "true" || value === "1" ? true : value === "false" || value === "0" ? false : value),
  z.boolean("must be true or false"),
);
export function numeric(schema: z.ZodNumber): z.ZodType<number> {
  return z.preprocess((value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value), schema);
}
export const texts = z.preprocess(
  (value) => (value === "" ? [] : typeof value === "string" ? [value] : value),
  z.array(systemText.min(1).max(LIMITS.pathLength)).max(LIMITS.excludePatterns),
);

export const nothing = z.strictObject({});
export const timestamp = z.string().meta({ format: "date-time" });

/** A template's or a volume's name. */
export const storageName = z
  .string()
  .regex(/^[a-z0-9][a-z0-9._-]{0,62}$/, 'must be 1-63 lowercase letters, digits, ".", "_" or "-"');
export const checkpointRef = name.describe("A checkpoint's ID or name.");

export const lostChanges = z
  .boolean()
  .optional()
  .describe("Changes that were not saved may have been lost. It stays until a save or a checkpoint has reported it.");

export const leftOutPaths = z
  .object({ count: z.int(), paths: z.array(z.string()).describe("The first 100.") })
  .optional()
  .describe("What could not be saved or written, such as a path of over 4,095 bytes. All the rest was.");

const paths = z.array(z.string());
export const diff = z.object({ added: paths, changed: paths, removed: paths, truncated: z.boolean() });

/** One that Sandloft keeps or fills. */
export const directory = path
  .overwrite((text) => text.replace(/(?<=.)\/$/, ""))
  .refine(isCanonical, 'must be an absolute directory other than "/", with no "." or ".." in it')
  .refine(
    (text) => !["/proc", "/sys", "/dev"].some((system) => isWithin(text, system)),
    "must not be under /proc, /sys or /dev, which hold no files",
  );
