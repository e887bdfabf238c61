import { codeOperations } from "./code.ts";
import { execOperations, processOperations } from "./commands.ts";
import { controlOperations } from "./control.ts";
import { fileOperations } from "./files.ts";
import { historyOperations } from "./history.ts";
import { jobOperations } from "./jobs.ts";
import { mountOperations } from "./mounts.ts";
import { networkOperations } from "./network.ts";
import { searchOperations } from "./search.ts";
import { serviceOperations, tunnelOperations } from "./services.ts";
import { sshOperations } from "./ssh.ts";
import { terminalOperations } from "./terminal.ts";
import { tokenOperations } from "./tokens.ts";
import { usageOperations } from "./usage.ts";

/** What the agent answers, and the object only forwards. */
export const agentOperations = {
  ...execOperations,
  ...processOperations,
  ...fileOperations,
  ...searchOperations,
  ...terminalOperations,
  ...tunnelOperations,
};

/** Everything under `/v1/sandboxes/:id`. */
export const operations = {
  ...controlOperations,
  ...historyOperations,
  ...codeOperations,
  ...networkOperations,
  ...mountOperations,
  ...sshOperations,
  ...jobOperations,
  ...serviceOperations,
  ...usageOperations,
  ...tokenOperations,
  ...agentOperations,
};
export type Operations = typeof operations;
