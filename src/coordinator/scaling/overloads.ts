// Finds what keeps a region from handling its input, and says so for users.
import { callShare, taskCapacity, taskUtilisation, threadShare } from '../../model/task.js';
import { sum } from '../../platform/collections.js';
import type { HealthProblem } from '../../protocol/status.js';
import { figure, percent } from '../figures.js';
import type { Span } from './history.js';
import {
  type Demand,
  demandsOf,
  FULL_THREAD,
  instanceRates,
  isOnFullThread,
  type MeasuredRegion,
  type MeasuredUnit,
  threadLoadsOf,
} from './load.js';

/** A sink that has delivered nothing for this long is stalled, which is not an overload. */
const STALLED_MS = 1_000;
const NEARLY_ALL = 0.8;
/** A unit with a backlog keeps at least this share of its calls in flight. */
const SATURATED = 0.93;
const HOT_KEY_REMEDY = 'more instances cannot share a key, so use a finer key, or make the step faster';

export interface Overload {
  cause: NonNullable<HealthProblem['cause']>;
  node: string;
  /** The unit that is held up, or that takes most of a main thread. */
  unit?: string;
  /** Tells apart the links of one node. */
  link?: string;
  message: string;
}

/** The overloads that rates and service times show. */
export function overloadsIn(region: MeasuredRegion): Overload[] {
  const demands = [...demandsOf(region)];
  const overloads: Overload[] = [];
  for (const [unit, demand] of demands) {
    const { id, nodes, service } = unit;
    const rates = instanceRates(unit, demand, nodes.length);
    const busiest = Math.max(...rates);
    if (callShare(busiest, service) <= 1 || isOnFullThread(unit, region)) continue;
    const node = nodes[rates.indexOf(busiest)]!;
    const message =
      `${id} is offered ${figure(demand.divided)} tuples a second and can take ${figure(demand.divided / callShare(busiest, service))}, ` +
      `with ${figure(service.concurrency!)} in flight in each instance, for ${figure(service.serviceMs)} ms each`;
    overloads.push(hotKeyOf(unit, demand, node) ?? { cause: 'calls', unit: id, node, message });
  }
  for (const [node, load] of threadLoadsOf(region)) {
    if (load <= FULL_THREAD || demands.length === 0) continue;
    const shareOf = ([unit, demand]: (typeof demands)[number]): number => {
      const here = instanceRates(unit, demand, unit.nodes.length).filter((_, i) => unit.nodes[i] === node);
      return threadShare(
        sum(here, (rate) => rate),
        unit.service,
      );
    };
    const heaviest = demands.reduce((most, each) => (shareOf(each) > shareOf(most) ? each : most));
    const [unit, demand] = heaviest;
    const message =
      `the main thread of node ${node} is asked for ${percent(load)} of its time, ` +
      `and ${percent(shareOf(heaviest))} is for ${unit.id}, at ${figure(unit.service.mainThreadMs)} ms a tuple`;
    overloads.push(hotKeyOf(unit, demand, node) ?? { cause: 'main-thread', unit: unit.id, node, message });
  }
  return overloads;
}

/** Whether a unit that seems short of calls has in fact had time to spare. */
export function hasIdled({ cause, unit: id }: Overload, { units }: MeasuredRegion): boolean {
  const unit = cause === 'calls' && units.find((each) => each.id === id);
  if (!unit) return false;
  const handled = instanceRates(unit, { divided: unit.throughput, broadcast: 0 }, unit.nodes.length);
  return callShare(Math.max(...handled), unit.service) < SATURATED;
}

function hotKeyOf(
  { id, keys, service }: MeasuredUnit,
  { divided }: Demand,
  node: string,
): Overload | undefined {
  const rate = divided * (keys?.hottest.share ?? 0);
  if (taskUtilisation(rate, service) <= 1) return undefined;
  const message =
    `${id} is offered ${figure(rate)} tuples a second with the key ${JSON.stringify(keys!.hottest.key)}, and one instance can take ${figure(taskCapacity(service))}: ` +
    HOT_KEY_REMEDY;
  return { cause: 'hot-key', unit: id, node, message };
}

/** For a backlog that rates and service times do not explain: the last unit with a queue, or else a full main thread. */
export function bottleneckIn({ parts }: Span, now: number): Overload | undefined {
  const samples = parts.flat();
  const { tasks, nodes, waiting, offered } = samples.at(-1)!;
  const isStalled = [...tasks.values()]
    .flat()
    .some(({ stalled }) => stalled && now - stalled.since > STALLED_MS);
  if (isStalled || waiting < offered) return undefined;
  const queues = [...tasks].flatMap(([unit, ofUnit]) =>
    ofUnit.map((task, instance) => ({ ...task, unit, instance })),
  );
  const last = queues.findLast(({ unit, instance }) =>
    samples.every((sample) => sample.tasks.get(unit)![instance]!.queued > 0),
  );
  if (last?.concurrency && last.inputRate > 0) {
    const { unit, node, inputRate, keySample } = last;
    const message = `${unit} handles ${figure(inputRate)} tuples a second, and its input waits for its calls to end`;
    // `concatMap` makes one call at a time for each key, which no limit of the task shows.
    if (keySample && keySample.hottest.count > NEARLY_ALL * keySample.groups.length)
      return {
        cause: 'hot-key',
        unit,
        node,
        message: `${message}, nearly all with the key ${JSON.stringify(keySample.hottest.key)}: ${HOT_KEY_REMEDY}`,
      };
    return { cause: 'calls', unit, node, message: `${message}: allow more at once, or make them faster` };
  }
  const node = [...nodes.keys()].find((id) =>
    samples.every((sample) => sample.nodes.get(id)!.cores > FULL_THREAD),
  );
  return node === undefined
    ? undefined
    : {
        cause: 'main-thread',
        node,
        message: `the main thread of node ${node} is full, and ${waiting} tuples wait for it`,
      };
}
