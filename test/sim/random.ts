/** Seeded choices (sfc32). A history makes all of its choices here, so its seed replays it. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = Uint32Array.of(0x9e3779b9, 0x243f6a88, 0xb7e15162, seed);
    for (let i = 0; i < 15; i++) this.next();
  }

  /** From 0 up to 1. */
  next() {
    const s = this.#state;
    const t = (s[0] + s[1] + s[3]++) >>> 0;
    s[0] = s[1] ^ (s[1] >>> 9);
    s[1] = s[2] + (s[2] << 3);
    s[2] = ((s[2] << 21) | (s[2] >>> 11)) + t;
    return t / 2 ** 32;
  }

  below = (count) => Math.floor(this.next() * count);
  chance = (odds) => this.next() < odds;
  pick = (all) => all[this.below(all.length)];

  /** A key of `weights`, in proportion to its value. */
  weighted(weights) {
    let left = this.next() * Object.values(weights).reduce((sum, each) => sum + each, 0);
    for (const [key, weight] of Object.entries(weights)) {
      left -= weight;
      if (left < 0) return key;
    }
  }
}
