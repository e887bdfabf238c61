import { outboundParams, Sandbox } from "../../../src/index.ts";

/** Handlers as the 0.x documentation writes them. */
export class Outbound extends Sandbox {
  deniedHosts = ["denied.test"];

  greet(name) {
    return this.setOutboundByHost("*.greet.test", "greet", outboundParams(Outbound.outboundHandlers.greet, { name }));
  }
}
Outbound.outboundByHost = {
  "kv.test": (request, env, { className }) =>
    new Response(`${className} ${request.url} ${typeof env.BACKUP_BUCKET.get}`),
  "throws.test": () => Promise.reject(new Error("private detail")),
};
Outbound.outboundHandlers = { greet: (_request, _env, { params }) => new Response(`hello ${params?.name}`) };

export class Fields extends Sandbox {
  static outbound = async (request) => new Response(`field ${request.url} ${await request.text()}`);
  enableInternet = false;
}
