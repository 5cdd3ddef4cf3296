// Turns symptoms into problems, with hysteresis. A symptom becomes a problem once it has lasted for its grace period,
// and the problem ends once the symptom has been gone for `CLEAR_MS`, so brief changes do not affect the state.
import type { Health, HealthProblem } from '../../protocol/status.js';
import type { HealthSnapshot } from './snapshot.js';
import { type Symptom, symptomsOf } from './symptoms.js';
import { Trends } from './trends.js';

const CLEAR_MS = 2_000;
/** While a run starts, its sources are still connecting and publishers wait for them. */
const STARTING_MS = 10_000;

interface Tracked {
  problem: HealthProblem;
  /** On the monotonic clock. */
  firstSeen: number;
  lastSeen: number;
  hasBegun: boolean;
}

export interface HealthChange {
  problem: HealthProblem;
  hasEnded: boolean;
}

export function healthOf(problems: readonly HealthProblem[]): Health {
  const failing = problems.filter(({ severity }) => severity === 'failing');
  const degraded = problems.filter(({ severity }) => severity === 'degraded');
  const worstFirst = [...failing, ...degraded];
  return { state: worstFirst[0]?.severity ?? 'ok', problems: worstFirst };
}

export class HealthMonitor {
  private readonly tracked = new Map<string, Tracked>();
  private readonly trends = new Trends();

  get problems(): HealthProblem[] {
    return [...this.tracked.values()].filter(({ hasBegun }) => hasBegun).map(({ problem }) => problem);
  }

  /** Call this about once a second. Returns the problems that have begun or ended. */
  observe(snapshot: HealthSnapshot): HealthChange[] {
    const changes: HealthChange[] = [];
    for (const symptom of [...symptomsOf(snapshot), ...this.trends.symptomsOf(snapshot)]) {
      const tracked = this.track(symptom, snapshot);
      const graceMs = Math.max(symptom.graceMs, snapshot.isStarting ? STARTING_MS : 0);
      if (tracked.hasBegun || snapshot.monotonic - tracked.firstSeen < graceMs) continue;
      tracked.hasBegun = true;
      changes.push({ problem: tracked.problem, hasEnded: false });
    }
    for (const [key, { problem, lastSeen, hasBegun }] of this.tracked) {
      const goneMs = snapshot.monotonic - lastSeen;
      if (goneMs === 0 || (hasBegun && goneMs <= CLEAR_MS)) continue;
      this.tracked.delete(key);
      if (hasBegun) changes.push({ problem, hasEnded: true });
    }
    return changes;
  }

  private track(symptom: Symptom, { now, monotonic }: HealthSnapshot): Tracked {
    const { kind, severity, step, node, cause, subject, message, since = now } = symptom;
    const key = JSON.stringify([kind, step, node, subject]);
    const known = this.tracked.get(key);
    const tracked = {
      problem: {
        kind,
        severity,
        step,
        node,
        cause,
        since: known?.problem.since ?? Math.round(since),
        message,
      },
      firstSeen: known?.firstSeen ?? monotonic,
      lastSeen: monotonic,
      hasBegun: known?.hasBegun ?? false,
    };
    this.tracked.set(key, tracked);
    return tracked;
  }
}
