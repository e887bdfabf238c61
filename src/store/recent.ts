/** The few values that were used last, by their chunks' hashes. */
export class Recent<T> {
  readonly #values = new Map<string, T>();

  constructor(
    private readonly most: number,
    private readonly load: (hash: string) => T,
  ) {}

  get(hash: string): T {
    const value = this.#values.get(hash) ?? this.load(hash);
    this.#values.delete(hash);
    this.#values.set(hash, value);
    if (this.#values.size > this.most) this.#values.delete(this.#values.keys().next().value as string);
    return value;
  }
}
