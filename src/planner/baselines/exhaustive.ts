import type { Attempt, Outcome } from '../attempt.js';
import { UNPLACED } from '../draft.js';
import type { Limit } from '../problem.js';

const STEPS_PER_CLOCK_READING = 64;

/** Tries every plan that fits on the devices. An iteration is one complete plan. */
export function exhaustive(attempt: Attempt): Outcome {
  const draft = attempt.newDraft();
  let steps = 0;

  const placeFrom = (index: number): Limit | undefined => {
    if (attempt.iterations >= attempt.settings.iterationLimit) return 'iterations';
    if (++steps % STEPS_PER_CLOCK_READING === 0 && attempt.isOutOfTime()) return 'time';
    const operator = attempt.model.operators[index];
    if (!operator) {
      attempt.iterations++;
      attempt.offer(draft, draft.costOfArrivals());
      return undefined;
    }
    for (let choice = 0; choice < operator.configs.length; choice++) {
      if (!draft.fits(operator.configs[choice]!)) continue;
      draft.set(operator, choice);
      draft.arrive(operator);
      const limit = placeFrom(index + 1);
      if (limit) return limit;
      draft.set(operator, UNPLACED);
    }
    return undefined;
  };

  const stoppedBy = placeFrom(0);
  return { untried: stoppedBy ? 0 : Infinity, stoppedBy };
}
