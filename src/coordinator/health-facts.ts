import { stepNameOf, taskIdsOf } from '../api/execution-graph.js';
import type { HealthFacts } from './health-symptoms.js';
import type { MetricsAggregator } from './metrics-aggregator.js';
import type { Member } from './member.js';
import type { Leadership } from './leadership.js';
import type { Timeline } from './timeline.js';

type WorkFacts = Pick<HealthFacts, 'nodes' | 'logs' | 'regions' | 'tasks' | 'steps'>;

/** What health needs of the nodes' reports. It is far less work than the whole status. */
export function workFacts(
  term: Leadership,
  members: Member[],
  ledger: MetricsAggregator,
  timeline: Timeline,
): WorkFacts {
  const { units = [], duties } = term.reconciler.allotment ?? {};
  const stepOfTask = new Map(units.flatMap((unit) => taskIdsOf(unit).map((id) => [id, unit] as const)));
  const sources = new Set(units.filter(({ kind }) => kind === 'source').map(({ step }) => step));

  const logsOf = (member: Member): HealthFacts['logs'] => {
    const { id: node, work, spec } = member;
    // A remote node that is out of touch goes on logging. The sources of a local one are gone with it.
    const gone = spec.remote ? [] : (duties?.get(member)?.logs ?? []).filter(({ kind }) => kind === 'source');
    const logs =
      work?.logs ??
      gone.map(({ id }) => ({ id, connected: false, full: false, backlog: 0, lossWarnings: [] }));
    return logs.map((log) => {
      const step = stepNameOf(log.id);
      return { ...log, step, node, isSource: sources.has(step) };
    });
  };

  const tasksOf = ({ id: node, work, state }: Member): HealthFacts['tasks'] =>
    [...((state === 'up' && work?.activity) || [])].flatMap(([id, { stalled, stateError }]) => {
      const step = stepOfTask.get(id)?.step;
      return step && (stalled ?? stateError) ? { step, node, stalled, stateError } : [];
    });

  const reasons = new Map(timeline.rejected.map(({ step, reason }) => [step, reason]));
  const steps = new Map<string, HealthFacts['steps'][number]>();
  for (const [id, { step, kind }] of stepOfTask) {
    const { received, sent, failed } = ledger.booksOf(id);
    const counts = steps.get(step) ?? { step, handled: 0, failed: 0, reason: reasons.get(step) };
    // A sink receives results long before it knows their fate.
    counts.handled += kind === 'sink' ? sent + failed : received;
    counts.failed += failed;
    steps.set(step, counts);
  }

  return {
    // A node that only turned up may leave, unless it keeps a log.
    nodes: members
      .filter((member) => member.listed || member.isPresent || duties?.get(member)?.logs.length)
      .map((member) => member.status()),
    logs: members.flatMap(logsOf),
    regions: [...term.regions.status(), ...members.flatMap(({ work }) => work?.regions ?? [])],
    tasks: members.flatMap(tasksOf),
    steps: [...steps.values()],
  };
}
