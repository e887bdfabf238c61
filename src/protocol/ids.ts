import * as z from "zod";

const RESERVED = new Set(["www", "api", "admin", "root", "system", "cloudflare", "workers"]);

export interface IdProblem {
  code: "INVALID_SANDBOX_ID_LENGTH" | "INVALID_SANDBOX_ID_HYPHENS" | "RESERVED_SANDBOX_ID";
  message: string;
}

/** The rules for every ID. They are those of the 0.x API, which allows any character. */
export function idProblem(id: string): IdProblem | undefined {
  if (typeof id !== "string" || id.length < 1 || id.length > 63) {
    return { code: "INVALID_SANDBOX_ID_LENGTH", message: "Sandbox ID must be 1-63 characters long." };
  }
  if (id.startsWith("-") || id.endsWith("-")) {
    return { code: "INVALID_SANDBOX_ID_HYPHENS", message: "Sandbox ID cannot start or end with hyphens." };
  }
  if (RESERVED.has(id.toLowerCase())) {
    return { code: "RESERVED_SANDBOX_ID", message: `Reserved sandbox ID '${id}' is not allowed. Choose another.` };
  }
  return undefined;
}

export const sandboxId = z.string().superRefine((id, context) => {
  const problem = idProblem(id);
  if (problem) context.addIssue({ code: "custom", message: problem.message });
});

/** An ID made over HTTP has to stand in a URL path as it is. */
export const newSandboxId = sandboxId.regex(
  /^[A-Za-z0-9][\w.-]*$/,
  'must begin with a letter or digit and hold only those, "-", "_" and "."',
);
