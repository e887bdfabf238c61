// Every operation of the HTTP API, under the heading that a reader would look for it, with the errors that it can give.
import { auditOperations } from "../../protocol/audit.ts";
import { catalogOperations } from "../../protocol/catalog.ts";
import { codeOperations } from "../../protocol/code.ts";
import { execOperations, processOperations } from "../../protocol/commands.ts";
import { createOperation } from "../../protocol/control.ts";
import type { ErrorCode } from "../../protocol/errors.ts";
import { fileOperations } from "../../protocol/files.ts";
import { configOperation, fleetOperations } from "../../protocol/fleet.ts";
import { historyOperations, importOperation } from "../../protocol/history.ts";
import { jobOperations } from "../../protocol/jobs.ts";
import type { Operation } from "../../protocol/operation.ts";
import { agentOperations, operations } from "../../protocol/operations.ts";
import { serviceOperations } from "../../protocol/services.ts";
import { tenantOperations } from "../../protocol/tenants.ts";

const ofSandbox = { ...operations, import: importOperation };
const ofDeployment = {
  create: { ...createOperation, path: "/sandboxes" },
  getConfig: configOperation,
  ...fleetOperations,
  ...catalogOperations,
  ...tenantOperations,
  ...auditOperations,
};
type Name = keyof typeof ofSandbox | keyof typeof ofDeployment;

function namesIn<T extends object>(table: T, pattern = /./): (keyof T)[] {
  return Object.keys(table).filter((name) => pattern.test(name)) as (keyof T)[];
}

/** An operation is under the first heading that lists it. */
export const GROUPS: Record<string, Name[]> = {
  Sandboxes: [
    "create",
    "listSandboxes",
    "info",
    "update",
    "sleep",
    "wake",
    "destroy",
    "events",
    "upgrade",
    "discardRescue",
    "export",
    "import",
  ],
  Commands: [...namesIn(execOperations), "terminal"],
  Files: [...namesIn(fileOperations), "search", "mount", "unmount"],
  Interpreter: namesIn(codeOperations),
  Processes: namesIn(processOperations),
  Jobs: namesIn(jobOperations),
  Services: namesIn(serviceOperations),
  Network: ["exposePort", "listPorts", "unexposePort", "createLink", "revokeLinks", "tunnel", "openSsh", "egressLog"],
  Templates: namesIn(catalogOperations, /template/i),
  Volumes: [...namesIn(catalogOperations, /volume/i), "refreshVolume"],
  Checkpoints: ["save", ...namesIn(historyOperations)],
  Access: ["createToken", "revokeTokens", ...namesIn(tenantOperations), ...namesIn(auditOperations)],
  Costs: ["usage", "metrics", ...namesIn(fleetOperations), "getConfig"],
};

/** Any operation can give these. */
export const COMMON_ERRORS: ErrorCode[] = [
  ...["VALIDATION_FAILED", "BODY_TOO_LARGE", "UNAUTHORIZED", "FORBIDDEN", "TENANT_NOT_FOUND", "ROUTE_NOT_FOUND"],
  ...["LIMIT_EXCEEDED", "RATE_LIMITED", "MEMORY_BUSY", "OVERLOADED", "OPERATION_INTERRUPTED", "NOT_SUPPORTED"],
  ...["API_KEY_NOT_CONFIGURED", "MISCONFIGURED", "INTERNAL_ERROR"],
] as ErrorCode[];

const STORE: ErrorCode[] = ["STORE_DAMAGED", "BUCKET_UNAVAILABLE"];
const SAVING: ErrorCode[] = [
  "SAVE_FAILED",
  "QUOTA_EXCEEDED",
  "CONTAINER_LOST",
  "AGENT_MISBEHAVED",
  "VOLUME_IN_USE",
  ...STORE,
];
/** Those of an operation that needs the container, and so may have to start one. */
export const WAKING_ERRORS: ErrorCode[] = [
  "SANDBOX_ASLEEP",
  "TOO_MANY_RUNNING",
  "BUDGET_EXCEEDED",
  "CONTAINER_UNAVAILABLE",
  "AGENT_MISSING",
  "ON_START_FAILED",
  "RESTORE_FAILED",
  "TEMPLATE_UNUSABLE",
  ...SAVING,
];
const FILE: ErrorCode[] = [
  "FILE_NOT_FOUND",
  "FILE_EXISTS",
  "IS_DIRECTORY",
  "NOT_DIRECTORY",
  "NOT_EMPTY",
  "NOT_REGULAR_FILE",
  "NAME_TOO_LONG",
  "PERMISSION_DENIED",
  "READ_ONLY",
  "RESOURCE_BUSY",
  "NO_SPACE",
  "TOO_MANY_FILES",
  "TOO_MANY_LINKS",
  "FILESYSTEM_ERROR",
  "USER_NOT_FOUND",
];
const COMMAND: ErrorCode[] = ["INVALID_CWD", "USER_NOT_FOUND", "SESSION_DESTROYED"];
const KERNEL: ErrorCode[] = ["INVALID_CWD", "PYTHON_NOT_AVAILABLE", "JAVASCRIPT_NOT_AVAILABLE", "CONTEXT_NOT_FOUND"];
const SETTINGS: ErrorCode[] = ["VOLUME_NOT_FOUND", "VOLUME_IN_USE", "NOT_EMPTY", "MOUNT_FAILED"];
const IMPORT: ErrorCode[] = ["INVALID_EXPORT", "UPLOAD_LOST", "QUOTA_EXCEEDED", ...STORE];

const WAKERS: Name[] = [
  ...namesIn(agentOperations),
  ...namesIn(codeOperations, /^(?!list)/),
  ...namesIn(serviceOperations, /^(start|stop|resume|delete)/),
  ...namesIn(historyOperations, /^(createCheckpoint|restoreCheckpoint|diff|merge|fork|export|refreshVolume)$/),
  ...([
    "create",
    "update",
    "wake",
    "upgrade",
    "save",
    "startJob",
    "exposePort",
    "openSsh",
    "mount",
    "unmount",
    "createTemplate",
  ] as const),
];

const ERRORS: [Name[], ErrorCode[]][] = [
  [namesIn(operations), ["SANDBOX_NOT_FOUND"]],
  [
    ["sleep", "destroy"],
    [...SAVING, "CONTAINER_UNAVAILABLE"],
  ],
  [["create"], ["SANDBOX_EXISTS", "IDEMPOTENCY_KEY_REUSED", "TEMPLATE_NOT_FOUND", "TEMPLATE_BUILDING", ...SETTINGS]],
  [["update"], [...SETTINGS, "UNMOUNT_FAILED"]],
  [["fork"], ["SANDBOX_EXISTS", "CHECKPOINT_NOT_FOUND", ...SETTINGS]],
  [["import"], ["SANDBOX_EXISTS", ...IMPORT]],
  [["exec", "startProcess", "startJob"], COMMAND],
  [["exec", "startJob"], ["JOB_EXISTS"]],
  [["createSession"], ["SESSION_ALREADY_EXISTS", "INVALID_CWD"]],
  [["deleteSession"], ["SESSION_NOT_FOUND"]],
  [["terminal", "tunnel"], ["UPGRADE_REQUIRED"]],
  [["tunnel", "openSsh"], ["SERVICE_NOT_RESPONDING"]],
  [["exec", "startProcess"], ["PROCESS_EXISTS"]],
  [
    ["getProcess", "processLogs", "killProcess", "writeStdin", "resizeProcess", "waitForProcess"],
    ["PROCESS_NOT_FOUND"],
  ],
  [["writeStdin"], ["STDIN_CLOSED"]],
  [["waitForProcess"], ["PROCESS_READY_TIMEOUT", "PROCESS_EXITED_BEFORE_READY"]],
  [[...namesIn(fileOperations, /^(?!pollWatcher|deleteWatcher)/), "search"], FILE],
  [
    ["readFile", "stat", "listDirectory", "readArchive", "diff", "restoreCheckpoint"],
    ["CHECKPOINT_NOT_FOUND", "NOT_PERSISTED"],
  ],
  [["readFile"], ["RANGE_NOT_SATISFIABLE"]],
  [["writeFile"], ["FILE_CHANGED", "FILE_TOO_LARGE", "UPLOAD_LOST"]],
  [["writeArchive"], ["INVALID_ARCHIVE"]],
  [["pollWatcher", "deleteWatcher"], ["WATCH_NOT_FOUND"]],
  [
    ["gitClone"],
    [
      "INVALID_GIT_URL",
      "GIT_AUTH_FAILED",
      "GIT_REPOSITORY_NOT_FOUND",
      "GIT_BRANCH_NOT_FOUND",
      "GIT_NETWORK_ERROR",
      "GIT_CLONE_FAILED",
    ],
  ],
  [["mount"], ["MOUNT_FAILED", "UNMOUNT_FAILED"]],
  [["unmount"], ["MOUNT_NOT_FOUND", "UNMOUNT_FAILED"]],
  [["runCode", "createContext"], KERNEL],
  [["createContext"], ["CONTEXT_EXISTS"]],
  [["restartContext", "deleteContext"], ["CONTEXT_NOT_FOUND"]],
  [["getJob", "jobLogs", "cancelJob"], ["JOB_NOT_FOUND"]],
  [namesIn(serviceOperations, /^(?!start|list)/), ["SERVICE_NOT_FOUND"]],
  [["exposePort", "listPorts", "createLink", "startService"], ["CUSTOM_DOMAIN_REQUIRED"]],
  [["exposePort"], ["TOKEN_IN_USE"]],
  [["createLink", "revokeLinks"], ["PORT_NOT_PRIVATE"]],
  [["createCheckpoint"], ["CHECKPOINT_EXISTS"]],
  [["deleteCheckpoint"], ["CHECKPOINT_NOT_FOUND"]],
  [["restoreCheckpoint"], ["FILE_NOT_FOUND"]],
  [["merge"], ["NOT_A_FORK", "MERGE_CONFLICT"]],
  [["createTemplate"], ["TEMPLATE_EXISTS", "TEMPLATE_BUILDING", "SANDBOX_NOT_FOUND", "CHECKPOINT_NOT_FOUND"]],
  [namesIn(catalogOperations, /^(?!list).*template/i), ["TEMPLATE_NOT_FOUND"]],
  [["exportTemplate"], ["TEMPLATE_UNUSABLE", ...STORE]],
  [["importTemplate"], ["TEMPLATE_EXISTS", ...IMPORT]],
  [["createVolume", "importVolume"], ["VOLUME_EXISTS"]],
  [["importVolume"], IMPORT],
  [["getVolume", "exportVolume", "deleteVolume", "refreshVolume"], ["VOLUME_NOT_FOUND"]],
  [["deleteVolume"], ["VOLUME_IN_USE"]],
  [["createTenant"], ["TENANT_EXISTS"]],
  [["revokeKey"], ["KEY_NOT_FOUND"]],
  [["getDestroyed"], ["SANDBOX_NOT_FOUND"]],
];

export interface Listed {
  name: string;
  group: string;
  /** In full, with its parameters in braces. */
  path: string;
  operation: Operation;
  /** It can give `WAKING_ERRORS` too. */
  wakes: boolean;
  /** Apart from those and the common ones. */
  errors: ErrorCode[];
}

export function listOperations(): Listed[] {
  const tables: [string, Record<string, Operation>][] = [
    ["/v1/sandboxes/:sandbox", ofSandbox],
    ["/v1", ofDeployment],
  ];
  const order = Object.values(GROUPS).flat();
  const all = tables.flatMap(([base, table]) =>
    (Object.entries(table) as [Name, Operation][]).map(([name, operation]) => {
      const group = Object.keys(GROUPS).find((each) => GROUPS[each]?.includes(name));
      if (!group) throw new Error(`${name} is in no group.`);
      const errors = [...new Set(ERRORS.flatMap(([names, codes]) => (names.includes(name) ? codes : [])))];
      const path = (base + operation.path).replace(/:(\w+)/g, "{$1}");
      return { name, group, path, operation, wakes: WAKERS.includes(name), errors };
    }),
  );
  return all.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
}
