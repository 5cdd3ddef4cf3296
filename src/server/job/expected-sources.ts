import type { ExpectedSource } from '../broker/sources.js';
import type { Status } from '../../protocol/status.js';
import { mainSourceOf } from '../../api/graph.js';
import { stepNameOf } from '../../api/execution-graph.js';
import { prefixFor } from '../../api/simulated.js';
import type { JobVersion } from './version.js';

/** Describes to the embedded broker the sources that will read from it. */
export function expectedSources({ topology, config }: JobVersion, status: () => Status): ExpectedSource[] {
  const prefix = prefixFor(!!config.simulate);
  return topology.steps.flatMap((step): ExpectedSource[] => {
    const subscription = step.kind === 'source' ? step.source.subscription : undefined;
    if (!subscription || (subscription.broker !== undefined && !config.simulate)) return [];
    const override = step === mainSourceOf(topology) ? config.topicOverride : undefined;
    // To a broker, a named level such as `:device` is `+`.
    const filters = override
      ? [override.replace(/(?<=^|\/):[\p{L}_][\p{L}\p{N}_]*(?=\/|$)/gu, '+')]
      : subscription.filters;
    return [
      {
        filters: filters.map((filter) => prefix + filter),
        takes: (topic) =>
          topic.startsWith(prefix) && subscription.takes(topic.slice(prefix.length), override),
        subscribedTasks() {
          const { logs, tasks, nodes } = status();
          const away = nodes.filter(({ remote, state }) => remote && state !== 'up').map(({ id }) => id);
          const wanted = tasks.filter(
            ({ operator, node }) => operator === step.name && node && !away.includes(node),
          );
          const subscribed = logs.filter(({ id, connected }) => stepNameOf(id) === step.name && connected);
          return subscribed.length >= wanted.length ? subscribed.length : 0;
        },
      },
    ];
  });
}
