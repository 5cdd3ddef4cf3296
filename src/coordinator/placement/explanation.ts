// The figures behind a change of placement, and the latencies that it is predicted to give.
import type { Decision, Figure } from '../../protocol/decision.js';
import type { Forecast } from './forecast.js';
import type { Locations } from './placer.js';
import { placedAt, type WorkflowVertex } from './workflow.js';

const MAX_TASKS = 3;
const MAX_SINKS = 4;

export interface Plan {
  locations: Locations;
  forecast: Forecast;
}

/** Names the busiest of the tasks that move, and the sinks that it changes most. */
export function explainMove(tasks: WorkflowVertex[], before: Plan, after: Plan): Decision {
  const nodeIn = ({ locations }: Plan, task: string) => locations.get(task)?.node;
  const moved = tasks.filter(({ id }) => nodeIn(before, id) && nodeIn(before, id) !== nodeIn(after, id));
  const ofTask = (task: WorkflowVertex): Figure[] => {
    const { node, choice } = placedAt(task, after.locations.get(task.id)!);
    return [
      { name: `input of ${task.id}`, value: task.rate, unit: 'perSecond' },
      { name: `cost of ${task.id} on ${node.id}`, value: choice.latencyMs, unit: 'ms' },
    ];
  };
  const fullest = (when: string, { forecast }: Plan): Figure[] =>
    forecast.loads
      .slice(0, 1)
      .map(({ name, share }) => ({ name: `highest load ${when}, on ${name}`, value: share, unit: 'share' }));
  const effects = [...after.forecast.latencies].flatMap(([subject, predicted]) => {
    const earlier = before.forecast.latencies.get(subject);
    return earlier === undefined ? [] : { metric: 'latency' as const, subject, before: earlier, predicted };
  });
  return {
    figures: [
      ...moved
        .sort((a, b) => b.rate - a.rate)
        .slice(0, MAX_TASKS)
        .flatMap(ofTask),
      ...fullest('before', before),
      ...fullest('after', after),
    ],
    effects: effects
      .sort((a, b) => Math.abs(b.before - b.predicted) - Math.abs(a.before - a.predicted))
      .slice(0, MAX_SINKS),
  };
}
