import { FreshetError, messageOf } from '../platform/errors.js';
import type { OperatorStep } from '../api/graph.js';
import type { RestoredState } from '../api/snapshot.js';

/** The implementations that a step may use, in the order of preference. */
export function allowedImplementations(step: OperatorStep): string[] {
  const { implementations } = step.operator;
  if (step.pinned) return [step.pinned];
  return Object.keys(implementations).filter((name) => !implementations[name]!.onlyIfPinned);
}

/**
 * Loads and names the implementation that a task starts with: the one that its state demands, or else the first
 * that loads of `preferred` and the rest.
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
  const demanded = restored?.implementations.find((name) => implementations[name]?.irreversible);
  if (demanded && !allowed.includes(demanded))
    warn(`its state keeps it on "${demanded}"; --fresh starts anew`);
  const candidates = demanded
    ? [demanded]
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
