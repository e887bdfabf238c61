import { describeSystem, discard, filesOf, takeIn } from "../catalog/copy.ts";
import { Intake } from "../catalog/intake.ts";
import { exportedSettings, leftOutOfTemplate, SYSTEM_NOT_EXPORTED } from "../catalog/left-out.ts";
import { NamedStore } from "../catalog/named-store.ts";
import { askPeer } from "../catalog/peer-calls.ts";
import type { Duty } from "../catalog/scheduler.ts";
import type { Copy, Snapshot, TemplatePeer } from "../contracts/peers.ts";
import type { SandboxPlatform } from "../contracts/platform.ts";
import type { Frames } from "../contracts/vault.ts";
import { withoutValues } from "../egress/secrets.ts";
import { encodeText, streamOf } from "../protocol/bytes.ts";
import type { BuildEvent, TemplateInfo } from "../protocol/catalog.ts";
import { errorBody, failedWith, ignoring, SandloftError } from "../protocol/errors.ts";
import type { ImportPart } from "../protocol/export.ts";
import { LIMITS, SNAPSHOT_LIFE_MS } from "../protocol/limits.ts";
import type { Recipe } from "../protocol/recipe.ts";
import { settingsWith } from "../protocol/setting-effects.ts";
import { requireImage } from "../protocol/settings.ts";
import { encodeEvent, HEARTBEAT } from "../protocol/sse.ts";
import { exportOf } from "../store/export.ts";
import { Import } from "../store/import.ts";
import { Builder } from "./builder.ts";
import { Builds } from "./builds.ts";
import type { Label } from "./label.ts";
import { isBuilding, isSameBasis, isWhole, whyNotShared } from "./label.ts";
import { digestOfRecipe } from "./recipes.ts";

/** How long a create waits for a build. It is less than one object waits for another. */
const WAIT_MS = 15 * 60_000;
const POLL_MS = 200;
const HEARTBEAT_EVERY_MS = 15_000;
const DAY_MS = 86_400_000;

/** Files, settings and a system, for creating sandboxes from: those that a sandbox had at one moment, or a recipe's. */
export class Template implements TemplatePeer {
  readonly #kept: NamedStore<Label>;
  readonly #builds: Builds;
  readonly #intake: Intake<TemplateInfo>;

  constructor(
    private readonly name: string,
    private readonly platform: SandboxPlatform,
  ) {
    const building: Duty = {
      dueAt: () => (isBuilding(this.#kept.requireLabel()) ? platform.clock.now() : undefined),
      run: () => this.#builds.run(),
    };
    this.#kept = new NamedStore("template", name, platform, [building]);
    this.#builds = new Builds(this.#kept, platform);
    this.#intake = new Intake(platform);
  }

  async create(sandbox: string, checkpoint: string | undefined, keepNetwork = false): Promise<TemplateInfo> {
    const { clock, peers, bodies } = this.platform;
    await this.#kept.create(async () => {
      const { store } = this.#kept;
      const copy = await askPeer(clock, undefined, () => peers.sandbox(sandbox).copy(checkpoint));
      await takeIn(store, copy, { quota: store.mostBytes, bodies }).finally(() => discard(copy));
      const { network } = copy.settings;
      const settings = { ...settingsWith("inTemplates", copy.settings), ...(keepNetwork && network && { network }) };
      const leftOut = leftOutOfTemplate(copy, keepNetwork);
      return { createdAt: clock.now(), sandbox, settings, system: copy.system, leftOut };
    });
    return this.info();
  }

  async build(given: Recipe | undefined, rebuild: boolean): Promise<TemplateInfo> {
    const recipe = given ?? this.#storedRecipe();
    const basis = await this.#builds.basisOf(recipe);
    const begin = (): void => {
      this.#builds.recipes.add(recipe);
      this.#builds.begin(basis);
    };
    if (!this.#kept.label) {
      const first = async (): Promise<Label> => ({ createdAt: this.platform.clock.now(), settings: {}, version: 0 });
      await this.#kept.create(first).catch(ignoring("TEMPLATE_EXISTS"));
    }
    const label = this.#kept.requireLabel();
    // What was taken from a sandbox could not be made again, so no recipe replaces it.
    if (!label.built && label.version !== 0) throw this.#kept.exists();
    if (isBuilding(label)) {
      if (label.build?.digest !== basis.digest)
        throw this.#stillBuilding("from another recipe. Wait for its end, or delete the template");
    } else if (rebuild || !isWhole(label) || !isSameBasis(label.built, basis)) begin();
    else if (label.build) this.#kept.relabel({ ...label, build: undefined });
    return this.info();
  }

  async share(shared: boolean): Promise<TemplateInfo> {
    const label = this.#kept.requireLabel();
    const problem =
      this.platform.tenant === undefined ? shared && whyNotShared(label) : "only the operator's can be shared";
    if (problem)
      throw new SandloftError("VALIDATION_FAILED", `shared: template '${this.name}' cannot be, since ${problem}.`);
    this.#kept.relabel({ ...label, shared: shared || undefined });
    return this.info();
  }

  /** It says nothing of the operator's builds, costs or other templates. */
  async sharedInfo(): Promise<TemplateInfo> {
    const { version = 1 } = this.#requireShared();
    return { ...(await this.info()), version, status: "ready", error: undefined, from: undefined, costUsd: 0 };
  }

  async sharedCopy(filesOnly?: boolean, gone?: Snapshot): Promise<Copy> {
    this.#requireShared();
    const copy = await (gone ? this.copyAnew(gone) : this.copy(filesOnly)).catch((error) => {
      // A build's error can quote its recipe.
      throw failedWith(error, "TEMPLATE_UNUSABLE") ? this.#unusable("could not be built. Tell the operator") : error;
    });
    // It may have been built again meanwhile, from a recipe with secrets.
    if (this.#isShared) return copy;
    await discard(copy);
    throw this.#kept.notFound();
  }

  get #isShared(): boolean {
    const { label } = this.#kept;
    return label?.shared === true && !whyNotShared(label);
  }

  #requireShared(): Label {
    if (!this.#isShared) throw this.#kept.notFound();
    return this.#kept.requireLabel();
  }

  /** For a tenant that has no template of this name: the operator's, in case that is shared. */
  get #operators(): TemplatePeer | undefined {
    const { tenant, peers } = this.platform;
    return tenant === undefined || this.#kept.label ? undefined : peers.of(undefined).template(this.name);
  }

  async info(): Promise<TemplateInfo> {
    if (this.#operators) return this.#operators.sharedInfo();
    const label = this.#kept.requireLabel();
    const { sandbox, from, settings, system, services = [], leftOut = [], version = 1, build } = label;
    return {
      ...this.#kept.describe(),
      version: build?.version ?? version,
      status: isBuilding(label) ? "building" : build || version === 0 ? "failed" : "ready",
      error: build?.error,
      readyVersion: version || null,
      sandbox,
      from,
      shared: this.#isShared || undefined,
      settings: { ...settings, ...(settings.network && { network: withoutValues(settings.network) }) },
      services,
      system: describeSystem(system),
      leftOut,
    };
  }

  async logs(): ReturnType<TemplatePeer["logs"]> {
    this.#kept.requireLabel();
    const { version, status } = await this.info();
    return { version, status, log: this.#builds.log.since(0).text };
  }

  async followLogs(): Promise<ReadableStream<Uint8Array>> {
    this.#kept.requireLabel();
    return streamOf(this.#logEvents());
  }

  async copy(filesOnly = false): Promise<Copy> {
    if (this.#operators) return this.#operators.sharedCopy(filesOnly);
    const label = this.#kept.requireLabel();
    const { createdAt, settings, services, system, files, built } =
      filesOnly && label.version !== 0 ? label : await this.#usable();
    const { store } = this.#kept;
    return {
      settings,
      services,
      fromRecipe: built && true,
      system: filesOnly ? undefined : system && { ...this.#renewed(system), template: { name: this.name, createdAt } },
      files: await filesOf(store, files ?? store.versions.head?.number, LIMITS.leastPackBytes),
    };
  }

  async copyAnew(gone: Snapshot): Promise<Copy> {
    const { id, template } = gone;
    if (this.#operators) return this.#operators.sharedCopy(false, gone);
    const label = this.#kept.label;
    if (!label?.built || label.createdAt !== template?.createdAt) {
      const why =
        label?.createdAt === template?.createdAt ? "has no recipe to build it again from" : "has been deleted since";
      throw this.#unusable(
        `has lost the snapshot of its installed packages, and ${why}. To do without them, create with "filesOnly"`,
      );
    }
    if (label.system?.id === id) this.#kept.relabel({ ...label, system: undefined });
    return this.copy();
  }

  async export(): Promise<Frames> {
    const { version, built, system, files, services = [], ...label } = this.#kept.requireLabel();
    if (version === 0) throw this.#unusable("has no version that is ready");
    const { store } = this.#kept;
    const { settings, leftOut } = exportedSettings(label.settings);
    if (system && !built) leftOut.push(SYSTEM_NOT_EXPORTED);
    if (label.from) leftOut.push(`Template '${label.from}', on which it is built. Import that first.`);
    return exportOf(store, {
      header: {
        kind: "template",
        name: this.name,
        settings,
        services,
        leftOut: [...new Set([...(label.leftOut ?? []), ...leftOut])].slice(0, 16),
      },
      recipe: built && this.#builds.recipes.get(built.digest),
      head: files ?? store.versions.head?.number,
      checkpoints: [],
    });
  }

  import(part: ImportPart, body: Frames): Promise<TemplateInfo | undefined> {
    return this.#intake.take(part, body, async (file) => {
      await this.#kept.create(async () => {
        const { store } = this.#kept;
        const imported = await Import.open(file, "template");
        const { services, leftOut, settings: given } = imported.header;
        const { network } = exportedSettings(given).settings;
        const settings = { ...settingsWith("inTemplates", given), ...(network && { network }) };
        requireImage(this.platform.machine.imageNames, settings.image);
        await imported.into(store, store.mostBytes);
        store.collect(Number.POSITIVE_INFINITY);
        const { recipe } = imported;
        if (recipe) {
          // It would say "ready", and fail every create.
          await this.#builds.basisOf(recipe);
          this.#builds.recipes.add(recipe);
        }
        const built = recipe && { digest: digestOfRecipe(recipe), image: "" };
        return {
          createdAt: this.platform.clock.now(),
          settings,
          services,
          leftOut,
          built,
          from: recipe?.from,
          files: store.versions.head?.number,
        };
      });
      return this.info();
    });
  }

  delete(): Promise<void> {
    return this.#kept.lock.run(async () => {
      const builder = this.#kept.requireLabel().build?.builder;
      this.#builds.log.discard();
      await this.#kept.delete();
      if (builder) await new Builder(builder, this.platform).destroy();
    });
  }

  ring(): Promise<void> {
    return this.#kept.scheduler.ring();
  }

  #storedRecipe(): Recipe {
    const { built, build } = this.#kept.requireLabel();
    const digest = (built ?? build)?.digest;
    if (digest !== undefined) return this.#builds.recipes.get(digest);
    throw new SandloftError("VALIDATION_FAILED", `rebuild: template '${this.name}' has no recipe.`);
  }

  /** The label, once it gives all that it promised, on the present image if that can be had. */
  async #usable(): Promise<Label> {
    const { clock, machine } = this.platform;
    const giveUpAt = clock.now() + WAIT_MS;
    for (let tried = false; ; ) {
      const label = this.#kept.requireLabel();
      const { built, build } = label;
      const wanted = built && { ...built, image: machine.originOf(label.settings.image ?? null).image };
      if (isWhole(label) && (!wanted || isSameBasis(built, wanted))) return label;
      const isOfWanted = wanted !== undefined && build?.digest === wanted.digest && build.image === wanted.image;
      if (isBuilding(label)) {
        if (clock.now() > giveUpAt) throw this.#stillBuilding(`after ${WAIT_MS / 60_000} minutes. Try again later`);
        tried ||= isOfWanted;
        await clock.sleep(POLL_MS);
      } else if (isWhole(label) && (isOfWanted || tried)) return label;
      else if (!wanted || tried)
        throw this.#unusable(`could not be built. ${build?.error?.replace(/\.$/, "") ?? "Build it again"}`);
      else {
        tried = true;
        this.#builds.begin(wanted);
      }
    }
  }

  /** The start that follows gives the snapshot another 30 days, of which the template would not hear. */
  #renewed(system: Snapshot): Snapshot {
    const now = this.platform.clock.now();
    if (system.expiresAt > now && system.expiresAt < now + SNAPSHOT_LIFE_MS - DAY_MS) {
      const label = this.#kept.requireLabel();
      if (label.system?.id === system.id)
        this.#kept.relabel({ ...label, system: { ...system, expiresAt: now + SNAPSHOT_LIFE_MS } });
    }
    return system;
  }

  async *#logEvents(): AsyncGenerator<Uint8Array> {
    const { clock } = this.platform;
    const say = (event: BuildEvent): Uint8Array => encodeEvent(event);
    try {
      for (let [position, saidAt] = [0, Number.NEGATIVE_INFINITY]; ; await clock.sleep(POLL_MS)) {
        const template = await this.info();
        const { text, end } = this.#builds.log.since(position);
        position = end;
        if (text || clock.now() - saidAt > HEARTBEAT_EVERY_MS) {
          saidAt = clock.now();
          yield text ? say({ type: "log", data: text }) : encodeText(HEARTBEAT);
        }
        if (template.status !== "building") return yield say({ type: "end", template });
      }
    } catch (error) {
      yield say({ type: "error", error: errorBody(error) });
    }
  }

  #stillBuilding(detail: string): SandloftError {
    return new SandloftError("TEMPLATE_BUILDING", `Template '${this.name}' is being built ${detail}.`);
  }

  #unusable(problem: string): SandloftError {
    return new SandloftError("TEMPLATE_UNUSABLE", `Template '${this.name}' ${problem}.`);
  }
}
