// Gives every object of the OpenAPI document a name, since a generator makes a class of each.
import * as z from "zod";

export type Schema = z.core.JSONSchema.BaseSchema;
export type Side = "request" | "reply" | "event";

const REFERENCE = "#/components/schemas/";

/** By the name that follows from where a schema first stands. One that stands in several places is named once. */
const NAMES: Record<string, string> = {
  CreateReply: "SandboxInfo",
  SandboxInfoSystem: "System",
  SandboxInfoLocation: "Location",
  SandboxInfoNetwork: "NetworkPolicy",
  NetworkPolicyAllow: "NetworkRule",
  NetworkPolicySecrets: "Secret",
  SandboxInfoVolumes: "Attachment",
  SandboxInfoMounts: "Mount",
  CreateRequestNetwork: "NetworkPolicyInput",
  NetworkPolicyInputAllow: "NetworkRuleInput",
  NetworkPolicyInputSecrets: "SecretInput",
  CreateRequestVolumes: "AttachmentInput",
  CreateRequestMounts: "MountInput",
  MountInputCredentials: "CredentialsInput",
  UpdateRequest: "SettingsInput",
  ListSandboxesReplySandboxes: "SandboxSummary",
  EventsReplyEvents: "SandboxEvent",
  ExecReply: "ExecResult",
  ExecResultChanges: "Changes",
  ExecEvent: "CommandEvent",
  CommandEventStartProcess: "ProcessInfo",
  CommandEventStdout: "OutputEvent",
  CommandEventError: "ErrorEvent",
  CreateSessionReply: "SessionInfo",
  StatReply: "FileEntry",
  SearchReply: "SearchResult",
  RunCodeReply: "CellResult",
  CellResultError: "CellError",
  CellResultResults: "Display",
  DisplayChart: "Chart",
  RunCodeEvent: "CellEvent",
  CreateContextReply: "ContextInfo",
  ProcessLogsReply: "CommandOutput",
  StartJobReply: "JobInfo",
  JobLogsEvent: "JobEvent",
  StartServiceReply: "ServiceInfo",
  ExposePortReply: "Preview",
  CreateLinkReply: "Link",
  EgressLogReplyEntries: "EgressEntry",
  CreateTemplateRequestSteps: "StepInput",
  CreateTemplateRequestServices: "ServiceInput",
  CreateTemplateReply: "TemplateInfo",
  TemplateLogsEvent: "BuildEvent",
  CreateVolumeReply: "VolumeInfo",
  SaveReply: "SaveResult",
  SaveResultLeftOut: "LeftOut",
  CreateCheckpointReply: "NewCheckpoint",
  ListCheckpointsReplyCheckpoints: "Checkpoint",
  RestoreCheckpointReply: "RestoreResult",
  DiffReply: "Diff",
  MergeReply: "MergeResult",
  CreateTokenReply: "Token",
  CreateTenantReply: "TenantInfo",
  CreateKeyReply: "NewKey",
  ListKeysReplyKeys: "KeyInfo",
  AuditReplyEntries: "AuditEntry",
  GetDestroyedReply: "Destroyed",
  UsageReply: "SandboxUsage",
  MetricsReply: "Metrics",
  FleetUsageReply: "FleetUsage",
  GetPoolReply: "Pool",
};

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function schemaOf(type: z.ZodType): Schema {
  const { $schema: _, ...schema } = z.toJSONSchema(type, { unrepresentable: "any" });
  // zod gives every integer the bounds of a JavaScript number.
  const isNoise = (key: string, value: unknown): boolean =>
    /^m..imum$/.test(key) && Math.abs(Number(value)) === Number.MAX_SAFE_INTEGER;
  return JSON.parse(JSON.stringify(schema, (key, value) => (isNoise(key, value) ? undefined : value)));
}

export function nameIn({ $ref }: Schema): string | undefined {
  return $ref?.slice(REFERENCE.length);
}

/** What tells one member of a union from the others. */
function tagOf({ properties }: Schema): string {
  const tag = (properties?.type ?? properties?.kind) as Schema | undefined;
  return capitalised(String(tag?.const ?? tag?.enum?.[0] ?? ""));
}

export class Components {
  readonly schemas: Record<string, Schema> = {};
  readonly #byShape = new Map<string, string>();

  /** The schema with a reference in place of each object. `place` says where it stands. */
  add(schema: Schema, place: string, side: Side): Schema {
    const name = NAMES[place] ?? place;
    const { description, ...shape } = schema;
    const inner = (each: unknown, at = name): Schema => this.add(each as Schema, at, side === "event" ? "reply" : side);
    if (side !== "request" && shape.enum) {
      // A later release may add a value, which must not fail a client that was generated now.
      const { enum: known, ...rest } = schema;
      return { ...rest, "x-extensible-enum": known };
    }
    if (shape.anyOf) {
      const isTagged = shape.anyOf.filter((each) => each.properties).length > 1;
      const anyOf = shape.anyOf.map((each) => this.add(each, isTagged ? name + tagOf(each) : place, side));
      return side === "event" ? this.#named(name, { anyOf }) : { ...schema, anyOf };
    }
    if (shape.items) return { ...schema, items: inner(shape.items, place) };
    if (!shape.properties) {
      const { additionalProperties: values } = shape;
      if (typeof values !== "object") return schema;
      const { propertyNames: _, required: __, ...open } = schema;
      return { ...(side === "request" ? schema : open), additionalProperties: inner(values, place) };
    }
    const properties = Object.entries(shape.properties).map(([key, each]) => [
      key,
      side === "event" && key === "type" ? each : inner(each, name + capitalised(key)),
    ]);
    const additionalProperties = side === "request" ? false : undefined;
    return {
      ...this.#named(name, { ...shape, properties: Object.fromEntries(properties), additionalProperties }),
      description,
    };
  }

  #named(name: string, schema: Schema): Schema {
    const shape = JSON.stringify(schema);
    if (!this.#byShape.has(shape)) {
      if (name in this.schemas) throw new Error(`Two schemas are named ${name}.`);
      this.#byShape.set(shape, name);
      this.schemas[name] = schema;
    }
    return { $ref: REFERENCE + this.#byShape.get(shape) };
  }
}
