// Finds the job that is filling a shared node's memory, whether with objects or with buffers.
//
// Once the memory that survives a full collection passes a limit, the detector collects the young generation at every
// change of job for a few seconds. Garbage then counts for nothing, and what is left is what each job has kept.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { deferred } from '../../platform/async.js';
import { pause, systemClock } from '../../platform/clock.js';
import { collector } from './collector.js';
import type { JobTracker, SwitchListener } from './job-tracker.js';

const MB = 2 ** 20;
/** A larger heap makes the pauses of a full collection long for every job. */
const MAX_LIMIT_BYTES = 512 * MB;
const CHECK_MS = 1_000;
/** The wait after a full collection that found only garbage, as a multiple of the time that it took. */
const REST_FACTOR = 50;
const MEASURE_MS = 5_000;
/** A job that keeps this much during one measurement is leaking beyond doubt. */
const CERTAIN_BYTES = 16 * MB;

export interface Leak {
  job: string;
  usedBytes: number;
}

function usedBytes(): number {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return used_heap_size + external_memory;
}

/** Resolves when it has found a leak. `machineBytes` is what the machine or container has. */
export async function findLeak(tracker: JobTracker, machineBytes: number): Promise<Leak> {
  const firstLimit = Math.min(MAX_LIMIT_BYTES, machineBytes / 4, getHeapStatistics().heap_size_limit / 3);
  let limit = firstLimit;
  for (;;) {
    await pause(systemClock, CHECK_MS);
    if (usedBytes() < limit) continue;
    const startedAt = systemClock.monotonic();
    // Otherwise a dead buffer would still be counted after a collection.
    setFlagsFromString('--no-concurrent-array-buffer-sweeping');
    collector()();
    const used = usedBytes();
    if (used < limit) {
      const tookMs = systemClock.monotonic() - startedAt;
      for (let ms = 0; ms < REST_FACTOR * tookMs && usedBytes() < 1.5 * limit; ms += CHECK_MS)
        await pause(systemClock, CHECK_MS);
      continue;
    }
    const [job, keptBytes = 0] = (await greatestGrowth(tracker, collector())) ?? [];
    // Memory that is large but steady is no leak. A slow leak shows by passing the raised limit too.
    if (job && (keptBytes >= CERTAIN_BYTES || limit > firstLimit)) return { job, usedBytes: used };
    limit = used + firstLimit / 4;
  }
}

/** The job that keeps the most new memory, and how much. */
async function greatestGrowth(
  tracker: JobTracker,
  collect: NodeJS.GCFunction,
): Promise<[job: string, bytes: number] | undefined> {
  const kept = new Map<string, number>();
  const certain = deferred();
  let before = usedBytes();
  const onSwitch: SwitchListener = (_, previous) => {
    collect({ type: 'minor' });
    const now = usedBytes();
    if (previous !== undefined) {
      kept.set(previous, (kept.get(previous) ?? 0) + now - before);
      if (kept.get(previous)! >= CERTAIN_BYTES) certain.resolve();
    }
    before = now;
  };
  tracker.listeners.add(onSwitch);
  await Promise.race([certain.promise, pause(systemClock, MEASURE_MS)]);
  tracker.listeners.delete(onSwitch);
  return [...kept].filter(([, bytes]) => bytes > 0).sort((a, b) => b[1] - a[1])[0];
}
