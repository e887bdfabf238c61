import { randomName } from "../../protocol/bytes.ts";
import type { Schedule } from "./types.ts";

/** A task that is running comes due again this much later, in case the object is reset meanwhile. */
const RERUN_MS = 60_000;

type Row = { id: string; task: string };

/** Calls of a subclass's methods at set times, each made at least once. */
export class Schedules {
  readonly #running = new Set<string>();

  /** The table comes and goes with the sandbox. */
  constructor(
    private readonly sql: SqlStorage,
    private readonly exists: () => boolean,
  ) {}

  get nextAt(): number | undefined {
    return this.sql.exec<{ at: number | null }>("SELECT min(at) AS at FROM sandloft_schedules").one().at ?? undefined;
  }

  add<T>(when: Date | number, callback: string, payload: T): Schedule<T> {
    const at = when instanceof Date ? when.getTime() : Date.now() + when * 1000;
    const kind =
      when instanceof Date ? ({ type: "scheduled" } as const) : ({ type: "delayed", delayInSeconds: when } as const);
    const task = { taskId: randomName(12), callback, payload, time: Math.floor(at / 1000), ...kind };
    this.sql.exec(
      "INSERT INTO sandloft_schedules VALUES (?, ?, ?, ?)",
      task.taskId,
      Math.ceil(at),
      callback,
      JSON.stringify(task),
    );
    return task;
  }

  where<T>(column: "id" | "callback", value: string): Schedule<T>[] {
    if (!this.exists()) return [];
    const rows = this.sql
      .exec<Row>(`SELECT task FROM sandloft_schedules WHERE ${column} = ? ORDER BY at`, value)
      .toArray();
    return rows.map(({ task }) => JSON.parse(task));
  }

  delete(column: "id" | "callback", value: string): void {
    if (this.exists()) this.sql.exec(`DELETE FROM sandloft_schedules WHERE ${column} = ?`, value);
  }

  /** Does not wait for the tasks, so that a slow one cannot put off a save or a sleep. */
  startDue(run: (task: Schedule<unknown>) => Promise<unknown>): void {
    const now = Date.now();
    const due = this.sql.exec<Row>(
      "UPDATE sandloft_schedules SET at = ? WHERE at <= ? RETURNING id, task",
      now + RERUN_MS,
      now,
    );
    for (const { id, task } of due.toArray().filter((row) => !this.#running.has(row.id))) {
      this.#running.add(id);
      run(JSON.parse(task))
        .catch(console.error)
        .then(() => {
          this.#running.delete(id);
          this.delete("id", id);
        })
        .catch(console.error);
    }
  }
}
