import type { TaskActivity } from '../../protocol/reports.js';
import type {
  HealthProblem,
  LinkStatus,
  RegionStatus,
  SinkStatus,
  Status,
  TaskStatus,
} from '../../protocol/status.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import { partNameOf, type Graph } from '../../api/graph.js';
import { stepOf, taskIdsOf, type Unit } from '../../api/execution-graph.js';
import type { Endpoint } from '../../transport/endpoint.js';
import { healthOf } from '../health/monitor.js';
import type { MetricsAggregator } from './metrics-aggregator.js';
import type { Member } from '../membership/member.js';
import type { Placement } from '../placement/placer.js';

interface StatusInput {
  topology: Graph;
  units: readonly Unit[];
  members: readonly Member[];
  placement: Placement | undefined;
  metrics: MetricsAggregator;
  /** The regions that the coordinator drives. */
  regions: Omit<RegionStatus, 'host'>[];
  endpoint: Endpoint;
  problems: readonly HealthProblem[];
}

type WorkStatus = Omit<
  Status,
  'ready' | 'simulated' | 'time' | 'startedAt' | 'broker' | 'inputs' | 'events' | 'rejected' | 'deadLetters'
>;

type Running = Map<string, TaskActivity & { node: string }>;

/** The part of the status that comes from the plan and from the nodes' reports. */
export function describeWork(input: StatusInput): WorkStatus {
  const { topology, units, members, placement, metrics, endpoint } = input;
  const running: Running = new Map();
  for (const { id: node, work } of members) {
    for (const [task, activity] of work?.activity ?? []) {
      // Just after a move, the task's previous node may still report it.
      if (!running.has(task) || placement?.locations.get(task)?.node === node)
        running.set(task, { ...activity, node });
    }
  }
  const overloaded = new Set(input.problems.flatMap(({ kind, node }) => (kind === 'overloaded' ? node : [])));
  return {
    health: healthOf(input.problems),
    topology: topology.name,
    nodes: members.map((member) => ({
      ...member.status(),
      ...(overloaded.has(member.id) && { overloaded: true }),
    })),
    tasks: units.flatMap((unit) => taskIdsOf(unit).map((id) => describeTask(input, unit, id, running))),
    edges: members.flatMap(
      ({ id, work }) => work?.edges.filter(({ to }) => running.get(to)?.node === id) ?? [],
    ),
    links: describeLinks(members, endpoint),
    logs: members.flatMap(({ id, work }) => work?.logs.map((log) => ({ ...log, node: id })) ?? []),
    regions: [
      ...input.regions.map((region) => ({ ...region, host: 'coordinator' })),
      ...members.flatMap(({ id, work }) => work?.regions.map((region) => ({ ...region, host: id })) ?? []),
    ],
    plan: placement?.plan ?? { algorithm: 'none', cost: 0, iterations: 0 },
    latency: metrics.latencyOf(units.filter(({ kind }) => kind === 'sink')),
    recentLatency: metrics.recentLatency(endpoint.clock.monotonic()),
    lastLatency: metrics.recentLatency(),
    sinks: topology.steps
      .filter(({ kind }) => kind === 'sink')
      .map(({ name }) => describeSink(input, name, running)),
  };
}

function describeTask(
  { topology, placement, metrics, members }: StatusInput,
  unit: Unit,
  id: string,
  running: Running,
): TaskStatus {
  const step = stepOf(topology, unit);
  const alternatives = step.kind === 'operator' ? allowedImplementations(step) : [partNameOf(step)];
  const operator = step.kind === 'operator' ? step.operator : undefined;
  const [activity, planned] = [running.get(id), placement?.locations.get(id)];
  const isPlaced = !activity && members.some((member) => member.id === planned?.node && member.isPresent);
  return {
    id,
    operator: step.name,
    kind: step.kind,
    part: partNameOf(step),
    ...(operator?.windowMs !== undefined && { windowMs: operator.windowMs }),
    node: activity?.node ?? (isPlaced ? planned!.node : null),
    implementation:
      activity?.implementation || (step.kind === 'operator' && planned?.implementation) || alternatives[0]!,
    alternatives,
    ...metrics.countersOf(id, unit.parallelism),
    inputRate: activity?.inputRate ?? 0,
    outputRate: activity?.outputRate ?? 0,
    queued: activity?.queued ?? 0,
    waitMs: activity?.recent.waitMs ?? 0,
    serviceMs: activity?.recent.serviceMs ?? 0,
    busy: activity?.busy ?? 0,
    keys: activity?.keys ?? 0,
    ...(!!operator?.state?.alert && { alerts: activity?.alerts ?? 0 }),
    outOfTurn: activity?.outOfTurn ?? false,
  };
}

function describeSink(
  { units, placement, metrics, problems }: StatusInput,
  id: string,
  running: Running,
): SinkStatus {
  const own = units.filter(({ step }) => step === id);
  const tasks = own.flatMap(taskIdsOf);
  const latest = tasks.map((task) => running.get(task)?.latest ?? []).find((results) => results.length > 0);
  return {
    id,
    // Without the broker nothing is known of the sink, so it cannot be reported as healthy.
    health: healthOf(problems.filter(({ step, kind }) => step === id || kind === 'broker-unreachable')),
    predicted: placement?.predicted.get(id) ?? null,
    latency: metrics.latencyOf(own),
    latest: latest ?? [],
  };
}

function describeLinks(members: readonly Member[], endpoint: Endpoint): LinkStatus[] {
  const names = new Map(members.map(({ peer, id }) => [peer?.address, id])).set(
    endpoint.self.address,
    'coordinator',
  );
  const link = (from: string, address: string, bytes: number, messages: number): LinkStatus[] => {
    const to = names.get(address);
    return to === undefined || to === from ? [] : [{ from, to, bytes, messages }];
  };
  return [
    ...[...endpoint.traffic].flatMap(([address, sent]) =>
      link('coordinator', address, sent.bytes, sent.messages),
    ),
    ...members.flatMap(({ id, report }) => report?.traffic.flatMap((sent) => link(id, ...sent)) ?? []),
  ];
}
