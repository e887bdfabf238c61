Bun.serve({ port: 47653, fetch: () => new Response("ok") });
