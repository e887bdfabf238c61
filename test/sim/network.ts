/** A failure that the simulation made. Any other error that reaches the log is a bug in the code under test. */
export class Fault extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** Every wait of an object for anything else is a hop, and a fault can strike at any of them. */
export class Network {
  #traps = [];

  constructor(world) {
    this.world = world;
  }

  /**
   * Has `strike` run at the first hop that `when` accepts. It gets `{ from, to, machine, what }`, and may give the
   * message's fate: "drop" or "repeat".
   */
  trap(when, strike) {
    this.#traps.push({ when, strike });
  }

  calm() {
    this.#traps = [];
  }

  hop(where, extraMs = 0) {
    const { time, random } = this.world;
    return new Promise((resolve) => {
      time.after(1 + random.below(3) + extraMs, () => {
        const index = this.#traps.findIndex(({ when }) => when(where));
        const [trap] = index < 0 ? [] : this.#traps.splice(index, 1);
        resolve(trap?.strike(where));
      });
    });
  }
}
