// E2B's names and tags. Each distinct build is a template of ours, which goes once no tag or other build needs it.
import { ignoring } from "../../protocol/errors.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { E2bError } from "./errors.ts";
import type { Defaults } from "./facet.ts";

export const DEFAULT_TAG = "default";
/** A build that no tag has any more can still be asked about for this long. */
const KEEP_MS = 3 * 3_600_000;
const [BUILDS, TAGS] = ["e2b/build/", "e2b/tag/"];

export interface Build {
  id: string;
  name: string;
  tags: string[];
  createdAt: number;
  size?: string;
  /** These come with its start. */
  template?: string;
  from?: string;
  defaults?: Defaults;
  origins?: string[];
  /** It was refused before any step. */
  error?: string;
}

/** `before` serves for as long as `build` is not ready. */
interface Tag {
  build: string;
  before?: string;
  createdAt: number;
}

export function checkedTags(given: string[]): string[] {
  const tags = [...new Set(given.map((tag) => tag.trim().toLowerCase()))];
  const bad = tags.find(
    (tag) => !/^[\w.-]{1,128}$/.test(tag) || /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(tag),
  );
  if (bad === undefined && tags.length <= 32) return tags;
  throw new E2bError(400, 'There can be 32 tags. Each has letters, digits, ".", "-" or "_", and is no UUID.');
}

/** Of `[team/]name[:tag]`. */
export function parseName(text: string): { name: string; tag?: string } {
  const [name = "", ...tag] = text.trim().toLowerCase().replace(/^.*\//, "").split(":");
  return { name, tag: tag.length > 0 ? tag.join(":") : undefined };
}

export class Tags {
  constructor(private readonly gateway: Gateway) {}

  async build(id: string): Promise<Build | undefined> {
    return (await this.gateway.catalogPeer.note(BUILDS + id.slice(0, 64))) as Build | undefined;
  }

  keep(build: Build): Promise<void> {
    return this.gateway.catalogPeer.writeNotes({ [BUILDS + build.id]: build });
  }

  async of(name: string): Promise<[string, Tag][]> {
    return (await this.gateway.catalogPeer.notes(`${TAGS}${name.slice(0, 128)}/`)) as [string, Tag][];
  }

  /** The build that a name, with any tag or build's ID, stands for now. */
  async resolve(text: string): Promise<Build | undefined> {
    const { name, tag = DEFAULT_TAG } = parseName(text);
    const found = (await this.gateway.catalogPeer.note(`${TAGS}${name}/${tag}`.slice(0, 512))) as Tag | undefined;
    const build = await this.build(found?.build ?? tag);
    if (build?.name !== name) return undefined;
    if (found?.before && !(await this.#isReady(build))) return this.build(found.before);
    return build.template ? build : undefined;
  }

  async point(tags: string[], build: Build): Promise<void> {
    const changes: Record<string, Tag> = {};
    for (const tag of tags) {
      const before = await this.resolve(`${build.name}:${tag}`);
      changes[`${TAGS}${build.name}/${tag}`] = { build: build.id, before: before?.id, createdAt: Date.now() };
    }
    await this.gateway.catalogPeer.writeNotes(changes);
  }

  async remove(name: string, tags: string[]): Promise<void> {
    await this.gateway.catalogPeer.writeNotes(
      Object.fromEntries(tags.map((tag) => [`${TAGS}${name}/${tag}`, undefined])),
    );
    await this.tidy(name);
  }

  /** Deletes what is no longer needed of a name. A template that another is built on stays, to build that again. */
  async tidy(name: string): Promise<void> {
    const { catalog, catalogPeer } = this.gateway;
    const builds = (await catalogPeer.notes(BUILDS)).map(([, build]) => build as Build);
    const tagged = new Set<string | undefined>();
    for (const [, { build, before }] of await this.of(name)) {
      tagged.add(build);
      if (before && !(await this.#isReady(builds.find(({ id }) => id === build)))) tagged.add(before);
    }
    const isNew = ({ createdAt }: Build): boolean => createdAt > Date.now() - KEEP_MS;
    const loose = builds.filter((build) => build.name === name && !tagged.has(build.id));
    const needed = new Set(builds.filter((build) => !loose.includes(build)).map(({ template }) => template));
    for (const template of needed)
      for (const { from } of builds.filter((each) => each.template === template)) needed.add(from);
    const changes: Record<string, undefined> = {};
    for (const build of loose) {
      const { template } = build;
      if (template && !needed.has(template)) {
        // Its tags are about to be set, or its client is still following it.
        const info = await catalog.call("getTemplate", { name: template }).catch(ignoring("TEMPLATE_NOT_FOUND"));
        if (info?.status === "building" && tagged.size > 0) continue;
        await catalog.call("deleteTemplate", { name: template }).catch(ignoring("TEMPLATE_NOT_FOUND"));
      } else if (
        isNew(build) ||
        (template && !builds.some((each) => tagged.has(each.id) && each.template === template))
      )
        continue;
      changes[BUILDS + build.id] = undefined;
    }
    await catalogPeer.writeNotes(changes);
    const bases = loose.filter(({ id }) => BUILDS + id in changes).map(({ from }) => from);
    const owners = builds.filter(({ template }) => template && bases.includes(template)).map((each) => each.name);
    for (const owner of new Set(owners)) await this.tidy(owner);
  }

  async #isReady(build: Build | undefined): Promise<boolean> {
    if (!build?.template) return false;
    const info = await this.gateway.catalog
      .call("getTemplate", { name: build.template })
      .catch(ignoring("TEMPLATE_NOT_FOUND"));
    return Boolean(info?.readyVersion);
  }
}
