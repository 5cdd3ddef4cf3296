// A topology's profiles on this type of device: the stored ones, or else those of a quick pass, which are then stored.
import { pause, systemClock } from '../../platform/clock.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { Costs } from '../../protocol/costs.js';
import { lockFolder } from '../../platform/lock.js';
import { type Bundle, loadBundle } from '../../api/bundle.js';
import { Findings, QUICK } from './findings.js';
import { ProfileStore } from './store.js';

/** How long a start waits for the quick pass, which then goes on beside the run. */
const START_WAIT_MS = 800;
const LOCK_POLL_MS = 100;

export interface ProfileRequest {
  bundle: Bundle;
  dataDir: string;
  deviceType: string;
  warn: (message: string) => void;
  /** Ends a pass that is under way. */
  signal?: AbortSignal;
}

export interface Profiling {
  /** Findings are added until `done` resolves. */
  findings: Findings;
  /** Never rejects: what could not be measured is absent from the findings. */
  done: Promise<void>;
}

/** Nodes that share a folder take turns, so that the first measures and the others read. */
async function withLock(store: ProfileStore, { warn, signal }: ProfileRequest, work: () => Promise<void>) {
  while (!signal?.aborted) {
    let release: (() => void) | undefined;
    try {
      release = lockFolder(store.folder, 'profiling');
    } catch (error) {
      if (error instanceof FreshetError) {
        await pause(systemClock, LOCK_POLL_MS, signal);
        continue;
      }
      warn(`profiles cannot be kept: ${messageOf(error)}`);
    }
    return work().finally(release);
  }
}

async function loadOrMeasure(request: ProfileRequest, findings: Findings): Promise<void> {
  const { bundle, warn, signal } = request;
  const topology = await loadBundle(bundle);
  const store = new ProfileStore({ ...request, topology });

  function useStored(stored = store.read()): boolean {
    if (!stored || stored.stale) return false;
    for (const finding of stored.findings) findings.add(finding);
    return true;
  }

  const stored = store.read();
  if (useStored(stored)) return;
  if (stored?.thorough) warn('the topology has changed since it was profiled: run `freshet profile` again');
  if (!topology.simulate) return;
  await withLock(store, request, async () => {
    if (useStored()) return;
    const { measure } = await import('./measure.js');
    const keep = await measure({ bundle, effort: QUICK }, findings, signal);
    if (keep) await store.write(findings.list(), { thorough: false });
  });
}

export function startProfiling(request: ProfileRequest): Profiling {
  const findings = new Findings();
  const done = loadOrMeasure(request, findings).then(
    () => findings.problems.forEach((problem) => request.warn(problem)),
    (error) => request.warn(`profiling failed: ${messageOf(error)}`),
  );
  return { findings, done };
}

/** What is known once the pass is done, or once a start has waited long enough. */
export async function costsFrom({ findings, done }: Profiling): Promise<Costs> {
  const waited = new AbortController();
  await Promise.race([done, pause(systemClock, START_WAIT_MS, waited.signal)]);
  waited.abort();
  return { steps: new Map(findings.steps), sourceBytes: new Map(findings.sourceBytes) };
}
