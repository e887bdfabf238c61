/**
 * An object's one alarm, which outlasts evictions. It rings at least once, no sooner than it was set for, and never
 * while its last ringing is still at work. A ringing is cut short after 15 minutes.
 */
export interface Alarm {
  /** Replaces any earlier time. One that has passed, however long ago, rings at once. */
  set(at: number): void;
  clear(): Promise<void>;
}
