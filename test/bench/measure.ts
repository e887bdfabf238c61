export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export function summary(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  return { median: sorted[Math.floor(sorted.length / 2)], p95: sorted[Math.ceil(sorted.length * 0.95) - 1] };
}

/**
 * Times `ours` and `bare` in turn, so that a busy moment slows both. A Worker's clock has whole
 * milliseconds, so a sample is the mean of `batch` calls. The first round only warms up. A `roundTrip` is timed
 * beside them, for scale.
 */
export async function compare(name, target, ours, bare, { rounds = 25, batch = 20, roundTrip } = {}) {
  const sides = roundTrip ? [ours, bare, roundTrip] : [ours, bare];
  const samples = sides.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [i, work] of sides.entries()) {
      const ms = await timed(async () => {
        for (let call = 0; call < batch; call++) await work();
      });
      if (round > 0) samples[i].push(ms / batch);
    }
  }
  const [mine, theirs, trips] = samples;
  return { ...row(name, target, mine, theirs), roundTrip: trips && summary(trips) };
}

/** `target` is the most that the ratio of the medians may be. */
export function row(name, target, ours, bare, unit = "ms") {
  const [mine, theirs] = [summary(ours), summary(bare)];
  const ratio = mine.median / theirs.median;
  return { name, unit, ours: mine, bare: theirs, ratio, target, met: target === null ? null : ratio <= target };
}

/** A count that must stay under a fixed bound. */
export function bounded(name, value, under, unit) {
  return { name, unit, ours: summary([value]), under, met: under === undefined ? null : value < under };
}
