import { stepNameOf, taskIdsOf } from '../../api/execution-graph.js';
import type { TaskActivity } from '../../protocol/reports.js';
import type { LogStatus, NodeStatus, RegionStatus, RejectedSample } from '../../protocol/status.js';
import type { Member } from '../membership/member.js';
import type { Overload } from '../scaling/overloads.js';
import type { JobScheduler } from '../scheduling/job-scheduler.js';
import type { MetricsAggregator } from '../status/metrics-aggregator.js';

/** Everything that health is judged by, at one moment. */
export interface HealthSnapshot {
  now: number;
  monotonic: number;
  isStarting: boolean;
  /** Without the broker there are no reports. */
  hasBroker: boolean;
  /** Why the embedded broker makes publishers wait, if it does. */
  whyPublishersWait?: string;
  nodes: (Pick<NodeStatus, 'id' | 'state' | 'overloaded'> & { disruption?: string })[];
  logs: (Pick<
    LogStatus,
    'node' | 'full' | 'connected' | 'cause' | 'problems' | 'backlog' | 'lossWarnings'
  > & {
    step: string;
    isSource: boolean;
  })[];
  regions: Pick<RegionStatus, 'id' | 'state' | 'storeError'>[];
  tasks: (Pick<TaskActivity, 'stalled' | 'stateError'> & { step: string; node: string })[];
  /** For each step, how many tuples it has handled in this run, and how many of those it has rejected. */
  steps: { step: string; handled: number; failed: number; reason?: string }[];
  overloads: Overload[];
  deadLetters?: { bytes: number; maxBytes: number };
}

/** The part of a snapshot that comes from the nodes' reports. It is far cheaper to build than the whole status. */
export function summariseReports(
  scheduler: JobScheduler,
  members: Member[],
  metrics: MetricsAggregator,
  rejected: RejectedSample[],
): Pick<HealthSnapshot, 'nodes' | 'logs' | 'regions' | 'tasks' | 'steps'> {
  const { units = [], byNode } = scheduler.assignment ?? {};
  const unitOfTask = new Map(units.flatMap((unit) => taskIdsOf(unit).map((id) => [id, unit] as const)));
  const sources = new Set(units.filter(({ kind }) => kind === 'source').map(({ step }) => step));

  const logsOf = (member: Member): HealthSnapshot['logs'] => {
    const { id: node, work, spec } = member;
    // A remote node keeps logging while it is unreachable. A local node's sources stop with it.
    const gone = spec.remote ? [] : (byNode?.get(member)?.logs ?? []).filter(({ kind }) => kind === 'source');
    const logs =
      work?.logs ??
      gone.map(({ id }) => ({ id, connected: false, full: false, backlog: 0, lossWarnings: [] }));
    return logs.map((log) => {
      const step = stepNameOf(log.id);
      return { ...log, step, node, isSource: sources.has(step) };
    });
  };

  const tasksOf = ({ id: node, work, state }: Member): HealthSnapshot['tasks'] =>
    [...((state === 'up' && work?.activity) || [])].flatMap(([id, { stalled, stateError }]) => {
      const step = unitOfTask.get(id)?.step;
      return step && (stalled ?? stateError) ? { step, node, stalled, stateError } : [];
    });

  const reasons = new Map(rejected.map(({ step, reason }) => [step, reason]));
  const steps = new Map<string, HealthSnapshot['steps'][number]>();
  for (const [id, { step, kind, parallelism }] of unitOfTask) {
    const { received, sent, failed } = metrics.countersOf(id, parallelism);
    const counts = steps.get(step) ?? { step, handled: 0, failed: 0, reason: reasons.get(step) };
    // A sink receives results long before it knows whether they were delivered.
    counts.handled += kind === 'sink' ? sent + failed : received;
    counts.failed += failed;
    steps.set(step, counts);
  }

  return {
    // An unlisted node may leave without harm, unless it owns a log.
    nodes: members
      .filter((member) => member.listed || member.isPresent || byNode?.get(member)?.logs.length)
      .map((member) => ({ ...member.status(), disruption: member.disruption })),
    logs: members.flatMap(logsOf),
    regions: [...scheduler.regions.status(), ...members.flatMap(({ work }) => work?.regions ?? [])],
    tasks: members.flatMap(tasksOf),
    steps: [...steps.values()],
  };
}
