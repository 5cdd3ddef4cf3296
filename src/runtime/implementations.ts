import { FreshetError, messageOf } from '../platform/errors.js';
import type { GraphOperator, OperatorStep } from '../api/graph.js';
import type { RestoredState } from '../api/snapshot.js';

/** The implementations that a step may use, in the order of preference. */
export function allowedImplementations(step: GraphOperator): string[] {
  const { implementations } = step.operator;
  if (step.pinned) return [step.pinned];
  return Object.keys(implementations).filter((name) => !implementations[name]!.onlyIfPinned);
}

/**
 * Loads the implementation that a task starts with, and returns its name. State written by an irreversible
 * implementation requires that one. Otherwise `preferred` is tried first, and then the others in order.
 */
export async function loadFirstImplementation(
  step: OperatorStep,
  {
    preferred,
    restored,
    warn,
  }: { preferred?: string; restored?: RestoredState; warn: (message: string) => void },
): Promise<string> {
  const { implementations } = step.operator;
  const allowed = allowedImplementations(step);
  const required = restored?.implementations.find((name) => implementations[name]?.irreversible);
  if (required && !allowed.includes(required))
    warn(`its state keeps it on "${required}"; --fresh starts anew`);
  const candidates = required
    ? [required]
    : allowed.toSorted((a, b) => +(b === preferred) - +(a === preferred));

  const problems: string[] = [];
  for (const name of candidates) {
    try {
      await implementations[name]!.load?.();
      for (const problem of problems) warn(`${problem}; it is left out`);
      return name;
    } catch (error) {
      problems.push(`implementation "${name}" failed to load: ${messageOf(error).split('\n')[0]}`);
    }
  }
  throw new FreshetError(`step "${step.name}": ${problems.join('; ')}`);
}
