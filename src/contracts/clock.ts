/** Time, as one instance of an object sees it. Its timers end with the instance: what must outlast it uses the alarm. */
export interface Clock {
  /** In ms since the epoch. It never goes back, and may stand still while code runs without waiting. */
  now(): number;
  /** Calls back once, no sooner than `ms` from now, and gives a way to call that off. */
  after(ms: number, callback: () => void): () => void;
  /** Resolves no sooner than `ms` from now. Even with 0, other calls get their turn first. */
  sleep(ms: number): Promise<void>;
}
