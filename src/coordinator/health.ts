// Health is a function of the facts over time. A symptom becomes a problem once it has lasted, and the problem ends
// once the symptom has been gone for a while, so neither a hiccup nor a short respite changes the state.
import type { Health, HealthProblem } from '../protocol/status.js';
import { type HealthFacts, type Symptom, symptomsOf } from './health-symptoms.js';
import { Trends } from './health-trends.js';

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

  /** Call it about once a second. Returns the problems that have begun or ended. */
  observe(facts: HealthFacts): HealthChange[] {
    const changes: HealthChange[] = [];
    for (const symptom of [...symptomsOf(facts), ...this.trends.symptomsOf(facts)]) {
      const tracked = this.track(symptom, facts);
      const graceMs = Math.max(symptom.graceMs, facts.isStarting ? STARTING_MS : 0);
      if (tracked.hasBegun || facts.monotonic - tracked.firstSeen < graceMs) continue;
      tracked.hasBegun = true;
      changes.push({ problem: tracked.problem, hasEnded: false });
    }
    for (const [key, { problem, lastSeen, hasBegun }] of this.tracked) {
      const goneMs = facts.monotonic - lastSeen;
      if (goneMs === 0 || (hasBegun && goneMs <= CLEAR_MS)) continue;
      this.tracked.delete(key);
      if (hasBegun) changes.push({ problem, hasEnded: true });
    }
    return changes;
  }

  private track(symptom: Symptom, { now, monotonic }: HealthFacts): Tracked {
    const { kind, severity, step, node, subject, message, since = now } = symptom;
    const key = JSON.stringify([kind, step, node, subject]);
    const known = this.tracked.get(key);
    const tracked = {
      problem: { kind, severity, step, node, since: known?.problem.since ?? Math.round(since), message },
      firstSeen: known?.firstSeen ?? monotonic,
      lastSeen: monotonic,
      hasBegun: known?.hasBegun ?? false,
    };
    this.tracked.set(key, tracked);
    return tracked;
  }
}
