import type { ExpectedSource } from '../broker/sources.js';
import type { Status } from '../../protocol/status.js';
import { selectorOf } from '../../api/graph.js';
import { stepNameOf } from '../../api/execution-graph.js';
import { prefixFor } from '../../api/simulated.js';
import type { JobVersion } from './version.js';

/** Describes to the embedded broker the sources that will read from it. `status` is undefined until the job has one. */
export function expectedSources(
  { topology, config }: JobVersion,
  status: () => Status | undefined,
): ExpectedSource[] {
  const prefix = prefixFor(!!config.simulate);
  return topology.steps.flatMap((step): ExpectedSource[] => {
    if (step.kind !== 'source') return [];
    const { subscription } = step.source;
    if (!subscription || (subscription.broker !== undefined && !config.simulate)) return [];
    const filters = selectorOf(topology, step, config.topicOverride).patterns.map(({ filter }) => filter);
    return [
      {
        step: step.name,
        onEach: step.onEach !== undefined,
        topics: { prefix, filters, exclude: subscription.exclude ?? [] },
        log: step.log,
        hasSubscribed() {
          const { logs = [], tasks = [], nodes = [] } = status() ?? {};
          const away = nodes.filter(({ remote, state }) => remote && state !== 'up').map(({ id }) => id);
          const wanted = tasks.filter(
            ({ operator, node }) => operator === step.name && node && !away.includes(node),
          );
          const subscribed = logs.filter(({ id, connected }) => stepNameOf(id) === step.name && connected);
          return subscribed.length >= Math.max(1, wanted.length);
        },
      },
    ];
  });
}
