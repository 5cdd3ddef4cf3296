// The figures behind a switch of implementation, and what it is predicted to change.
import type { Decision, Figure } from '../../protocol/decision.js';
import type { Switch } from '../../selection/observation.js';

export function explainSwitch({ task: subject, from, to, rate, before, after }: Switch): Decision {
  const offered: Figure[] =
    rate === undefined ? [] : [{ name: `input of ${subject}`, value: rate, unit: 'perSecond' }];
  const figuresOf = (name: string, cost: Switch['before']): Figure[] =>
    cost
      ? [
          { name: `CPU time of ${name}`, value: cost.cpuMs, unit: 'ms' },
          { name: `latency of ${name}, with waits and penalty`, value: cost.latencyMs, unit: 'ms' },
        ]
      : [];
  return {
    figures: [...offered, ...figuresOf(from, before), ...figuresOf(to, after)],
    effects: before
      ? [
          { metric: 'serviceTime', subject, before: before.serviceMs, predicted: after.serviceMs },
          { metric: 'output', subject, before: before.emittedBytes, predicted: after.emittedBytes },
        ]
      : [],
  };
}
