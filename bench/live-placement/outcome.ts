// One run of a scenario, and the latencies in it. They come from the results' own times, and never from a prediction.
import type { Status } from '../../src/protocol/status.js';
import { type Result, stepName } from './pipeline.js';
import type { Deployment, Scenario } from './scenarios.js';

export interface Trial {
  scenario: Scenario;
  /** Pins every step. Without it, Freshet places them. */
  deployment?: Deployment;
  seed: number;
  ms: number;
}

export interface Outcome {
  results: Result[];
  startAt: number;
  /** At the end. */
  status: Status;
}

export const pinsOf = (deployment: Deployment): Record<string, string> =>
  Object.fromEntries(deployment.map((node, index) => [stepName(index), node]));

export const lengthOf = ({ phases }: Scenario): number => phases.reduce((total, { ms }) => total + ms, 0);

/** Of the results written after `settleMs`. It is infinite if there are none. */
export function latencyOf(
  { results, startAt }: Omit<Outcome, 'status'>,
  quantile: number,
  settleMs: number,
  since: 'dueAt' | 'loggedAt' = 'dueAt',
): number {
  const settled = results.filter(({ doneAt }) => doneAt >= startAt + settleMs);
  const sorted = settled.map((result) => result.doneAt - result[since]).sort((a, b) => a - b);
  return sorted[Math.floor(quantile * sorted.length)] ?? Infinity;
}

export const deploymentIn = ({ status }: Outcome, { steps }: Scenario): string[] =>
  steps.map((_, index) => status.tasks.find(({ operator }) => operator === stepName(index))?.node ?? '?');
