// workerd carries WebSockets and large downloads past the object's code, so the object asks here whether data has flowed.
let lastAt: number | undefined;

export function noteTraffic(): void {
  lastAt = performance.now();
}

export function trafficIdleMs(): number | null {
  return lastAt === undefined ? null : Math.round(performance.now() - lastAt);
}
