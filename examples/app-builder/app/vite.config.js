import { text } from "node:stream/consumers";
import postgres from "postgres";

const sql = postgres({ host: "127.0.0.1", user: "postgres", onnotice() {} });

async function notesAfter(request) {
  await sql`CREATE TABLE IF NOT EXISTS notes (id serial, note text)`;
  if (request.method === "POST") await sql`INSERT INTO notes (note) VALUES (${await text(request)})`;
  return JSON.stringify(await sql`SELECT note FROM notes ORDER BY id`);
}

const api = {
  name: "api",
  configureServer({ middlewares }) {
    middlewares.use("/notes", (request, response, next) =>
      notesAfter(request).then((json) => response.end(json), next),
    );
  },
};

export default { plugins: [api], server: { watch: { ignored: ["**/data/**"] } } };
