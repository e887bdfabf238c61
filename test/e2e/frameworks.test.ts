// Stock frameworks behind a preview, under a domain that is not localhost.
import { afterAll, beforeAll, expect, test } from "vitest";
import { newPage } from "./browser.ts";
import { Box, call, visit } from "./client.ts";

const box = new Box();
beforeAll(() => call("POST", "/sandboxes", { id: box.id, image: "apps", network: "none" }));
afterAll(() => box.destroy());

const asLocal = (port) => box.post("/ports", { port, hostHeader: "localhost" });

test("Next.js works untouched, hot reload included", async () => {
  const source = (word) => `"use client"; import { useState } from "react";
    export default function Page() { const [n, set] = useState(0);
      return <><h1>${word}</h1><button onClick={() => set(n + 1)}>Clicked {n}</button></>; }`;
  await box.write("/opt/next/app/layout.js", "export default ({ children }) => <html><body>{children}</body></html>;");
  await box.write("/opt/next/app/page.js", source("Hello"));
  const url = await box.serve("npx next dev", 3000, { cwd: "/opt/next", id: "next" });
  const page = await newPage();
  // An edit that comes before Turbopack's first build for a newly subscribed page may never be sent to that page.
  const isBuilt = ({ payload }) => String(payload).includes('"type":"built"');
  const settled = page.waitForEvent("websocket").then((socket) => socket.waitForEvent("framereceived", isBuilt));
  await Promise.all([page.goto(url), settled]);
  const button = page.getByRole("button", { name: /Clicked/ });
  // A click counts only once the page has come alive.
  await expect.poll(() => button.click().then(() => button.textContent())).not.toBe("Clicked 0");
  const clicked = await button.textContent();
  await box.write("/opt/next/app/page.js", source("Edited"));
  await page.getByRole("heading", { name: "Edited" }).waitFor();
  expect(await button.textContent()).toBe(clicked);
  await box.post("/processes/next/kill");
});

test("Django refuses the host until it is told localhost, and its forms and redirects then work", async () => {
  await box.sh(`django-admin startproject site1 . && python3 manage.py migrate &&
    DJANGO_SUPERUSER_PASSWORD=pass python3 manage.py createsuperuser --noinput --username admin --email a@example.test`);
  const url = await box.serve("python3 manage.py runserver --noreload", 8000);
  expect((await visit(url)).status).toBe(400);
  expect(await asLocal(8000)).toMatchObject({ url, hostHeader: "localhost" });
  const page = await newPage();
  await page.goto(`${url}admin/`);
  await page.getByLabel("Username").fill("admin");
  await page.getByLabel("Password").fill("pass");
  await page.getByRole("button", { name: "Log in" }).click();
  await page.getByRole("heading", { name: "Site administration" }).waitFor();
  expect(page.url()).toBe(`${url}admin/`);
});

test("so does Jupyter, and a kernel's socket then works", async () => {
  const url = await box.serve("jupyter-notebook --allow-root --no-browser --NotebookApp.token=secret", 8888);
  expect((await visit(`${url}tree?token=secret`)).status).toBe(403);
  await asLocal(8888);
  const page = await newPage();
  await page.goto(`${url}login`);
  await page.locator("#password_input").fill("secret");
  await page.locator("#login_submit").click();
  await page.waitForURL(/tree/);
  const answer = await page.evaluate(async () => {
    const headers = { "x-xsrftoken": /_xsrf=([^;]+)/.exec(document.cookie)[1] };
    const { id } = await (await fetch("/api/kernels", { method: "POST", headers })).json();
    const socket = new WebSocket(`wss://${location.host}/api/kernels/${id}/channels`);
    const header = { msg_id: "1", msg_type: "execute_request", session: "s", version: "5.3" };
    const request = {
      header,
      parent_header: {},
      metadata: {},
      channel: "shell",
      content: { code: "6*7", silent: false },
    };
    socket.onopen = () => socket.send(JSON.stringify(request));
    return new Promise((resolve, reject) => {
      socket.onclose = reject;
      socket.onmessage = ({ data }) => data.includes('"execute_result"') && resolve(JSON.parse(data).content.data);
    });
  });
  expect(answer).toEqual({ "text/plain": "42" });
});
