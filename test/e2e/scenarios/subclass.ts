import { ValidationFailedError } from "../../../src/index.ts";
import { fails, like, scenario, until } from "../worker/scenario.ts";

scenario(
  "a subclass under the default policy: fields, overrides, its own methods and requests to ports",
  async ({ own, env }) => {
    const box = own({}, env.Subclass);
    const firstCalls = await Promise.all(
      [1, 2, 3].map(() => box.exec("cat starts; echo $FROM_CLASS", { sessionId: null })),
    );
    like(firstCalls, Array(3).fill({ stdout: "prepared\nyes\n" }));
    like(
      [await box.getInfo(), await box.shout("hi")],
      [{ sleepAfter: "45m", destroyAfter: "2d", labels: { team: "a" } }, "HI"],
    );
    await box.writeFile("page.txt", "overridden");
    await box.stop();
    like(await box.getState(), { status: "stopped" });
    like(await (await box.fetch(new Request("https://app.example/page.txt"))).text(), "overridden!");
    like(await (await box.containerFetch("/starts", {}, 8080)).text(), "prepared\nprepared\n");
    like(await box.heard(), ["start", "stop runtime_signal", "start"]);
    await fails(box.configure({ size: "standard-2" }), ValidationFailedError, { message: /scheduling_policy/ });
  },
);

scenario("a subclass: schedule shares the alarm, and onActivityExpired can put off sleep", async ({ own, env }) => {
  const box = own({}, env.Subclass);
  await box.startAndWaitForPorts(8080);
  await box.schedule(3600, "remind", { word: "later" });
  await box.schedule(0.2, "remind", { word: "soon" });
  await fails(box.schedule(1, "nothing"), ValidationFailedError);
  await until(async () => (await box.listSchedules("remind")).length === 1);
  await box.setSleepAfter(1);
  await until(async () => (await box.heard()).length === 5);
  like(await box.heard(), ["start", "soon", "idle", "idle", "stop runtime_signal"]);
  await box.deleteSchedules("remind");
  like(await box.listSchedules("remind"), []);
});
