// A deploy from release 0.1.0, in the steps in which the platform makes it: first the Worker, then each object.
// released.test.ts puts that release's source in .wrangler/0.1.0.
import { DurableObject } from "cloudflare:workers";
import * as after from "../../../src/worker.ts";
import * as before from "./.wrangler/0.1.0/src/worker.ts";

export { ContainerProxy } from "../../../src/worker.ts";

const deployed = { worker: false, image: false, objects: new Set() };

function switching(name) {
  const [Old, New] = [before, after].map(
    (release) =>
      class extends release[name] {
        reset() {
          this.ctx.abort("A deploy.");
        }
      },
  );
  return class extends DurableObject {
    // biome-ignore lint/correctness/noUnreachableSuper: the object is an instance of one of the two classes.
    constructor(ctx, env) {
      const { container } = ctx;
      const images = container?.images;
      if (images?.next)
        Object.defineProperty(container, "images", {
          get: () => ({ default: deployed.image ? images.next : images.default }),
        });
      // biome-ignore lint/correctness/noConstructorReturn: likewise.
      return new (deployed.objects.has(ctx.id.name) ? New : Old)(ctx, env);
    }
  };
}

export const Sandbox = switching("Sandbox");
export const Registry = switching("Registry");

export default {
  async fetch(request, env, ctx) {
    const [, area, what, name] = new URL(request.url).pathname.split("/");
    if (area !== "deploy") return (deployed.worker ? after : before).default.fetch(request, env, ctx);
    if (what !== "object") deployed[what] = true;
    else {
      deployed.objects.add(name);
      await (name === "registry" ? env.Registry : env.Sandbox)
        .getByName(name)
        .reset()
        .catch(() => {});
    }
    return new Response();
  },
};
