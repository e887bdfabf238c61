/** The few values that were used last, by their chunks' hashes. The very last is kept whatever it weighs. */
export class Recent<T> {
  readonly #values = new Map<string, T>();
  #weight = 0;

  constructor(
    private readonly most: number,
    private readonly load: (hash: string) => T,
    private readonly weightOf: (value: T) => number = () => 1,
  ) {}

  get(hash: string): T {
    const value = this.#values.get(hash) ?? this.load(hash);
    if (!this.#values.delete(hash)) this.#weight += this.weightOf(value);
    for (const [oldest, dropped] of this.#values) {
      if (this.#weight <= this.most) break;
      this.#values.delete(oldest);
      this.#weight -= this.weightOf(dropped);
    }
    this.#values.set(hash, value);
    return value;
  }
}
