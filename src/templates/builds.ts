import { z } from "zod";
import { discard, takeIn } from "../catalog/copy.ts";
import type { NamedStore } from "../catalog/named-store.ts";
import { askPeer } from "../catalog/peer-calls.ts";
import type { SandboxPlatform } from "../contracts/platform.ts";
import { randomName } from "../protocol/bytes.ts";
import type { TemplateInfo } from "../protocol/catalog.ts";
import { ignoring, logUnexpected, messageOf, SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { validate } from "../protocol/operation.ts";
import type { Recipe } from "../protocol/recipe.ts";
import { orderProblem, serviceSpecs } from "../protocol/services.ts";
import { settingsWith } from "../protocol/setting-effects.ts";
import { requireImage } from "../protocol/settings.ts";
import { within } from "../protocol/waiting.ts";
import { BuildLog } from "./build-log.ts";
import { Builder, isPassing } from "./builder.ts";
import type { Basis, Build, Label } from "./label.ts";
import { digestOfRecipe, Recipes } from "./recipes.ts";
import { StepFailed } from "./steps.ts";

const MOST_TRIES = 3;
/** How many templates may build on one another. */
const MOST_BASES = 8;

function refused(message: string): SandloftError {
  return new SandloftError("VALIDATION_FAILED", message);
}

/** A template's builds: when one is needed, and what becomes of it. The alarm runs them, so a reset only costs a try. */
export class Builds {
  readonly recipes: Recipes;
  readonly log: BuildLog;

  constructor(
    private readonly kept: NamedStore<Label>,
    private readonly platform: SandboxPlatform,
  ) {
    this.recipes = new Recipes(platform.database.kv);
    this.log = new BuildLog(platform.database.kv, platform.clock);
  }

  /** What a build of this recipe would stand on now. It throws if the recipe could not be built. */
  async basisOf(recipe: Recipe): Promise<Basis> {
    const { machine, peers, clock } = this.platform;
    if (machine.imageNames.length === 0)
      throw refused('A recipe needs scheduling_policy = "durable_object" in wrangler.toml.');
    requireImage(machine.imageNames, recipe.image);
    const bases: TemplateInfo[] = [];
    for (let name = recipe.from; name !== undefined; name = bases.at(-1)?.from) {
      if (name === this.kept.name) throw refused(`from: template '${name}' would be built on itself.`);
      if (bases.length === MOST_BASES) throw refused(`from: at most ${MOST_BASES} templates may lie under one.`);
      const base = peers.template(name);
      const info = await askPeer(clock, undefined, () => base.info()).catch(
        bases.length > 0 ? ignoring("TEMPLATE_NOT_FOUND") : undefined,
      );
      if (!info) break;
      bases.push(info);
    }
    const [base] = bases;
    const { image } = machine.originOf(recipe.image ?? base?.settings.image ?? null);
    return { digest: digestOfRecipe(recipe), image, base: base && `${base.createdAt} ${base.readyVersion}` };
  }

  /** The recipe must be among `recipes`. */
  begin(basis: Basis): void {
    const label = this.kept.requireLabel();
    const version = (label.builds ?? label.version ?? 1) + 1;
    this.recipes.keepOnly([label.built?.digest, basis.digest]);
    this.log.restart();
    this.kept.relabel({ ...label, builds: version, build: { ...basis, version, tries: 0 } });
  }

  /** Makes one try of the build that is under way. */
  async run(): Promise<void> {
    const { kept, platform, log } = this;
    const deleted = kept.store.packs.signal;
    const { builder: earlier, ...build } = kept.requireLabel().build as Build;
    if (earlier) await new Builder(earlier, platform).destroy();
    if (deleted.aborted) return;
    if (build.tries >= MOST_TRIES) return this.#fail(build, `The build was cut short ${MOST_TRIES} times.`);
    if (build.tries > 0) log.add("==> The build was cut short, and begins again\n");
    const id = `build-${randomName(LIMITS.generatedId)}`;
    const attempt = { ...build, tries: build.tries + 1, builder: id };
    kept.relabel({ ...kept.requireLabel(), build: attempt });
    const builder = new Builder(id, platform);
    try {
      const error = (): Error => new StepFailed(`The build took over ${LIMITS.buildMs / 60_000} minutes.`);
      await within(platform.clock, { ms: LIMITS.buildMs, error, outer: deleted }, (signal) =>
        this.#try(builder, build, signal),
      );
    } catch (error) {
      await builder.destroy();
      if (deleted.aborted) return void log.discard();
      if (!(error instanceof StepFailed)) logUnexpected(error);
      const cause = `${builder.doing} failed: ${messageOf(error)}`;
      if (isPassing(error) && attempt.tries < MOST_TRIES) log.add(`==> ${cause}\n`);
      else this.#fail(attempt, cause);
    }
  }

  async #try(builder: Builder, { version, digest }: Build, signal: AbortSignal): Promise<void> {
    const { kept, log } = this;
    const { peers, bodies, clock } = this.platform;
    const { store } = kept;
    const recipe = this.recipes.get(digest);
    const print = (text: string): void => (signal.aborted ? undefined : log.add(text));
    const job = { template: kept.name, version, recipe, storageQuota: store.mostBytes, print, signal };
    const started = await builder.start(job);
    // Just now: the start may have had the base built again, and a later version may come during the steps.
    const built = await this.basisOf(recipe);
    const base = recipe.from === undefined ? undefined : await peers.template(recipe.from).info();
    const services = new Map([...(base?.services ?? []), ...(recipe.services ?? [])].map((each) => [each.name, each]));
    validate(z.object({ services: serviceSpecs }), { services: [...services.values()] });
    const problem = orderProblem([...services.values()]);
    if (problem) throw new SandloftError("VALIDATION_FAILED", `services: ${problem}.`);
    const copy = await builder.build(job, started);
    // It is in use until the label changes, though it is then no longer the head.
    const release = store.keep([kept.requireLabel().files ?? 0]);
    try {
      signal.throwIfAborted();
      await takeIn(store, copy, { quota: store.mostBytes, bodies, signal });
      // Before anyone hears that the template is ready, so that its place under the cap and its packs are free.
      await builder.destroy();
      signal.throwIfAborted();
      const { network } = copy.settings;
      const { createdAt, builds, shared } = kept.requireLabel();
      const files = store.versions.head?.number;
      print(`==> Version ${version} is ready\n`);
      log.flush();
      const settings = { ...settingsWith("inTemplates", copy.settings), ...(network && { network }) };
      const contents = { settings, system: copy.system, services: [...services.values()], files };
      kept.relabel({ createdAt, builds, shared, version, built, from: recipe.from, ...contents });
      this.recipes.keepOnly([digest]);
      release();
      store.collect(Number.POSITIVE_INFINITY);
      store.mover.moveBy(clock.now());
    } finally {
      release();
      await discard(copy);
    }
  }

  #fail(build: Build, error: string): void {
    this.log.add(`==> ${error}\n`);
    this.log.flush();
    this.kept.relabel({
      ...this.kept.requireLabel(),
      build: { ...build, builder: undefined, error: error.slice(0, 2048) },
    });
  }
}
