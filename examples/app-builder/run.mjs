// An app builder with two customers. Each has a Vite app and a Postgres database behind a private preview, and its own bill.
//   node --env-file=.dev.vars examples/app-builder/run.mjs      then open the address that it prints
// Each customer is a tenant, which `sandloft tenant rm` deletes.
import { readdir, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { recipe, Sandloft } from "sandloft/client";

const CUSTOMERS = ["bakery", "florist"];
const operator = new Sandloft();

let starter = recipe()
  .run("apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql")
  .run("ln -sf /usr/lib/postgresql/*/bin/* /usr/local/bin/");
const app = new URL("app/", import.meta.url);
for (const name of await readdir(app)) starter = starter.copy(name, await readFile(new URL(name, app)));
starter = starter
  .run("npm install --no-audit --no-fund && install -d -o postgres data && runuser -u postgres -- initdb -D data")
  .service({
    name: "db",
    command: "exec setpriv --reuid postgres --regid postgres --init-groups postgres -D data",
    ready: { command: "pg_isready" },
  })
  .service({ name: "web", command: "npm run dev", port: 5173, access: "private", after: ["db"] });
await operator.buildTemplate("starter", starter, { onLog: (text) => process.stderr.write(text) });
await operator.api.call("shareTemplate", { name: "starter", shared: true });

const unless = (code) => (error) => error.code === code || Promise.reject(error);
for (const customer of CUSTOMERS) {
  await operator.createTenant(customer, { maxRunning: 2, monthlyBudgetUsd: 5 }).catch(unless("TENANT_EXISTS"));
  const settings = { id: "app", from: "starter", network: "none", env: { VITE_OWNER: customer } };
  await operator.forTenant(customer).create(settings).catch(unless("SANDBOX_EXISTS"));
}

async function pageOf(customer) {
  const own = operator.forTenant(customer);
  const [{ url }, { month }] = await Promise.all([
    own.sandbox("app").createLink(5173, { expiresIn: "1m", sessionFor: "8h" }),
    own.usage(),
  ]);
  return `<h1>${customer}</h1><p>$${month.costUsd.toFixed(5)} this month, of $${month.budgetUsd}. It may be five minutes behind.</p>
    <iframe title="Your app" src="${url}" width="600" height="400"></iframe>`;
}

// The path stands in for your own sign-in, which would say who the customer is.
const site = createServer(async (request, response) => {
  const customer = CUSTOMERS.find((each) => request.url === `/${each}`);
  response.setHeader("content-type", "text/html; charset=utf-8");
  try {
    response.end(
      customer ? await pageOf(customer) : CUSTOMERS.map((each) => `<p><a href="/${each}">${each}</a></p>`).join(""),
    );
  } catch (error) {
    response.writeHead(502, { "content-type": "text/plain" }).end(error.message);
  }
}).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${site.address().port}/`));
