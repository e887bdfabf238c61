import { getSandbox, proxyToSandbox, type SandboxEnv } from "sandloft";
import sandloft from "sandloft/worker";

// The classes that wrangler.toml names. To extend Sandbox, export a subclass of your own under that name.
export * from "sandloft/worker";

export default {
  ...sandloft,

  async fetch(request, env, ctx): Promise<Response> {
    // A preview URL leads to a port in a sandbox, whatever its path, so it comes before your routes.
    const preview = await proxyToSandbox(request, env);
    if (preview) return preview;

    // Once deployed, anyone can call this route. Check who is calling before you take a command or an ID from them.
    if (new URL(request.url).pathname === "/hello") {
      const sandbox = getSandbox(env.Sandbox, "hello", { sleepAfter: "1m" });
      const { stdout } = await sandbox.exec('echo "Hello from $(uname -sm)"');
      return new Response(`${stdout}\n`);
    }

    // The HTTP API, which asks for SANDLOFT_API_KEY. `sandloft dev` uses it to save sandboxes when you stop it.
    return sandloft.fetch(request, env, ctx);
  },
} satisfies ExportedHandler<SandboxEnv>;
