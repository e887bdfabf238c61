import { Sandbox } from "../../../src/index.ts";

/** What a user of 0.x might have written. */
export class Subclass extends Sandbox {
  defaultPort = 8080;
  sleepAfter = "45m";
  envVars = { FROM_CLASS: "yes" };
  labels = { team: "a" };
  sandboxSettings = { destroyAfter: "2d" };
  #heard = [];

  async onStart() {
    await this.exec("sleep 0.2; echo prepared >>/workspace/starts");
    await this.startProcess("python3 -m http.server 8080 -d /workspace");
    this.#heard.push("start");
  }

  onStop({ reason }) {
    this.#heard.push(`stop ${reason}`);
  }

  async onActivityExpired() {
    this.#heard.push("idle");
    if (this.#heard.filter((word) => word === "idle").length > 1) await super.onActivityExpired();
  }

  async writeFile(path, content, options) {
    return super.writeFile(path, `${content}!`, options);
  }

  async shout(text) {
    return (await this.exec("tr a-z A-Z", { stdin: text })).stdout;
  }

  remind(payload) {
    this.#heard.push(payload.word);
  }

  heard() {
    return this.#heard;
  }
}
