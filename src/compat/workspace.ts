import type { SandboxEvent, SandboxInfo, SaveResult } from "../protocol/control.ts";
import type { Checkpoint, Diff, Verification } from "../protocol/history.ts";
import { Lock } from "../protocol/lock.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { TemplateInfo } from "../protocol/shelves.ts";
import type { Scope } from "../protocol/tokens.ts";
import type { Metrics, SandboxUsage } from "../protocol/usage.ts";
import { shelvesOf } from "../sandbox/address.ts";
import { core } from "../sandbox/object.ts";
import * as backups from "./backups.ts";
import { ContainerBase, inside } from "./container.ts";
import { translate } from "./translate.ts";
import type { BackupOptions, DirectoryBackup, RestoreBackupResult } from "./types.ts";

/** What Sandloft adds about a sandbox as a whole: its state, costs, tokens, checkpoints and copies. And backups. */
export class WorkspaceBase<Env = unknown> extends ContainerBase<Env> {
  readonly #backups = new Lock();

  /** Null if the sandbox has not been created. Wakes nothing. */
  async getInfo(): Promise<SandboxInfo | null> {
    return this[core].parts.records.live ? this[core].info : null;
  }

  async listEvents(): Promise<SandboxEvent[]> {
    return this[core].parts.records.live ? this[core].parts.events.list() : [];
  }

  getUsage(): Promise<SandboxUsage> {
    return this[inside].api.call("usage", {});
  }

  getMetrics(): Promise<Metrics> {
    return this[inside].api.call("metrics", {});
  }

  /** A token for the HTTP API, good for this sandbox alone. */
  createToken(
    options: { scopes?: Scope[]; expiresIn?: string | number } = {},
  ): Promise<{ token: string; expiresAt: string }> {
    return this[inside].api.call("createToken", options);
  }

  revokeTokens(): Promise<void> {
    return this[inside].api.call("revokeTokens", {});
  }

  /** Resolves once the persisted directories are durable. */
  save(): Promise<SaveResult> {
    return this[inside].api.call("save", {});
  }

  createCheckpoint(options: { name?: string } = {}): Promise<Checkpoint & SaveResult> {
    return this[inside].api.call("createCheckpoint", options);
  }

  async listCheckpoints(): Promise<Checkpoint[]> {
    return this[core].parts.records.live ? this[core].parts.records.store.checkpoints.list() : [];
  }

  deleteCheckpoint(checkpoint: string): Promise<void> {
    return this[inside].api.call("deleteCheckpoint", { checkpoint });
  }

  /** `undo` is a checkpoint of the state just before. */
  restoreCheckpoint(checkpoint: string): Promise<{ restored: Checkpoint; undo: Checkpoint }> {
    return this[inside].api.call("restoreCheckpoint", { checkpoint });
  }

  /** Without `to`, the difference up to now. */
  diff(from: string, to?: string): Promise<Diff> {
    return this[inside].api.call("diff", { from, to });
  }

  /** Makes an independent copy. Reach it with `getSandbox` and the ID in the result. */
  fork(options: SettingsPatch & { id?: string; checkpoint?: string } = {}): Promise<SandboxInfo> {
    return this[inside].api.call("fork", options);
  }

  createTemplate(name: string, options: { checkpoint?: string } = {}): Promise<TemplateInfo> {
    const { peers, records } = this[core].parts;
    return shelvesOf(peers.namespace, translate).call("createTemplate", { ...options, name, sandbox: records.id });
  }

  refreshVolume(name: string): Promise<{ version: number }> {
    return this[inside].api.call("refreshVolume", { name });
  }

  verify(): Promise<Verification> {
    return this[inside].api.call("verify", {});
  }

  createBackup(options: BackupOptions): Promise<DirectoryBackup> {
    return this.#backups.run(() => backups.createBackup(this[inside].api, Object(this.env).BACKUP_BUCKET, options));
  }

  restoreBackup(backup: DirectoryBackup): Promise<RestoreBackupResult> {
    return this.#backups.run(() => backups.restoreBackup(this[inside].api, Object(this.env).BACKUP_BUCKET, backup));
  }
}
