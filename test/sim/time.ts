export const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

/** The one clock of a simulation. Time moves only when nothing is left to run, and then straight to the next timer. */
export class Time {
  now = Date.parse("2030-01-01T00:00:00Z");
  /** Latest first. Those of one time keep their order. */
  #timers = [];

  after(ms, callback) {
    const timer = { at: this.now + Math.max(0, Math.ceil(ms)), callback };
    const timers = this.#timers;
    let index = timers.length;
    while (index > 0 && timers[index - 1].at <= timer.at) index--;
    timers.splice(index, 0, timer);
    return () => {
      const at = timers.lastIndexOf(timer);
      if (at >= 0) timers.splice(at, 1);
    };
  }

  sleep = (ms) => new Promise((resolve) => this.after(ms, resolve));

  /** Runs timers until `work` has settled, and calls `check` whenever all is quiet. */
  async run(work, check) {
    let settled = false;
    const done = () => {
      settled = true;
    };
    work.then(done, done);
    for (;;) {
      await new Promise(setImmediate);
      check();
      if (settled) return work;
      const timer = this.#timers.pop();
      if (!timer) throw new Error("Something waits, and nothing is left that could happen.");
      this.now = timer.at;
      timer.callback();
    }
  }
}
