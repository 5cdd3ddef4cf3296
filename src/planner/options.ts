import { object, onlyFields, refuse } from './fields.js';
import type { Aggregate } from './problem.js';

export const AGGREGATES = ['max', 'sum'] as const;
export const ALGORITHMS = ['dagstar', 'exhaustive', 'spring', 'governor'] as const;
export const HEURISTICS = ['paper', 'links'] as const;

export interface PlanOptions {
  aggregate?: Aggregate;
  algorithm?: (typeof ALGORITHMS)[number];
  heuristic?: (typeof HEURISTICS)[number];
  /** The percentage of each partial plan's children that DAG* queues, best first. */
  kappa?: number;
  timeLimitMs?: number;
  /** For the partial plans that DAG* holds. */
  memoryLimitMb?: number;
  /** Unlike a time limit, this gives the same plan on every machine. */
  iterationLimit?: number;
  /** Reuse nothing from one change to the next. */
  fromScratch?: boolean;
}

export type Settings = Required<PlanOptions>;

export const DEFAULTS: Settings = {
  aggregate: 'max',
  algorithm: 'dagstar',
  heuristic: 'links',
  kappa: 100,
  timeLimitMs: 10_000,
  memoryLimitMb: 256,
  iterationLimit: Infinity,
  fromScratch: false,
};

export function resolveSettings(options: PlanOptions): Settings {
  const given = object(options, 'the options');
  onlyFields(given, 'the options object', Object.keys(DEFAULTS));
  const defined = Object.entries(given).filter(([, value]) => value !== undefined);
  const settings: Settings = { ...DEFAULTS, ...Object.fromEntries(defined) };

  const choices = {
    aggregate: AGGREGATES,
    algorithm: ALGORITHMS,
    heuristic: HEURISTICS,
    fromScratch: [true, false],
  };
  for (const [option, allowed] of Object.entries<readonly unknown[]>(choices)) {
    const value = settings[option as keyof Settings];
    if (!allowed.includes(value)) refuse(option, `one of ${allowed.join(', ')}`, value);
  }
  for (const option of ['timeLimitMs', 'memoryLimitMb', 'iterationLimit'] as const) {
    const value = settings[option];
    if (typeof value !== 'number' || !(value >= 0)) refuse(option, 'a number of at least 0', value);
  }
  const { kappa } = settings;
  if (typeof kappa !== 'number' || !(kappa > 0 && kappa <= 100))
    refuse('kappa', 'above 0 and at most 100', kappa);
  return settings;
}
