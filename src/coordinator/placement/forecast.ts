// Predicts the effect of a placement: each sink's latency, and the load on each resource.
import {
  correlated,
  type Delay,
  fixedDelay,
  inSeries,
  medianMs,
  mixtureOf,
  tailMs,
  variableDelay,
} from '../../model/delay.js';
import { transferMs } from '../../model/link.js';
import { answerVariability, departureVariability, queueingDelay } from '../../model/queue.js';
import { sum } from '../../platform/collections.js';
import { Loads, type Queue, type ResourceLoad } from './loads.js';
import type { Network } from './network.js';
import type { Locations } from './placer.js';
import { type Flow, isHead, resultSharesOf, sharesByRate, sinksOf, type WorkflowVertex } from './workflow.js';

export type { ResourceLoad };

/** To encode, sign, check and decode a tuple. */
const CODEC = { ms: 0.02, bytesPerMs: 100_000 };
/** An overload's queue grows without end. The prediction is the wait after this long. */
const OVERLOAD_MS = 10_000;

export interface Forecast {
  /** By sink step: the median, in ms. */
  latencies: Map<string, number>;
  /** The same without the waits in buffers, which no placement changes. */
  costs: Map<string, number>;
  /** The 95th percentile, also without buffers. */
  tails: Map<string, number>;
  /** The fullest first. */
  loads: ResourceLoad[];
  fullest: ResourceLoad;
  /** Above 0 if anything is over capacity, and higher the worse that is. */
  excess: number;
  /** How many channels go from one node to another. */
  crossings: number;
}

export const codecMs = (bytes: number): number => CODEC.ms + bytes / CODEC.bytesPerMs;

/** How far a stream has come. */
interface Progress {
  delay: Delay;
  /** The wait before the input was logged. A sink's latency leaves it out, but a plan must not. */
  unlogged: Delay;
  /** When the main thread will have done all the work that one input causes on this node. Only then is output sent. */
  turnEndMs: number;
  /** The rate at the head of the region, and how variable the gaps of that stream are by now. */
  headRate: number;
  variability: number;
  /** The time spent in buffers. */
  heldMs: number;
}

export function forecast(tasks: WorkflowVertex[], locations: Locations, network: Network): Forecast {
  const loads = new Loads(tasks, locations, network);
  const done = new Map<WorkflowVertex, Progress>();

  function enter(task: WorkflowVertex, stream: Progress): Progress {
    const entered = waitAt(loads.threadOf(loads.siteOf(task).node), stream, { isLogged: isHead(task) });
    return { ...entered, turnEndMs: entered.delay.meanMs + loads.turnMs(task) };
  }

  function arrival(task: WorkflowVertex, flow: Flow): Progress {
    const [from, to] = [loads.siteOf(flow.from).node, loads.siteOf(task).node];
    if (from === to) return done.get(flow.from)!;
    const [route, bytes] = [network.between(from, to), loads.bytesOf(flow)];
    const sent = loads
      .linksOf(route)
      .reduce((stream, link) => waitAt(link, stream), leaving(done.get(flow.from)!));
    const arrived = after(sent, fixedDelay(route.delayMs + transferMs(bytes, route.mbps) + codecMs(bytes)));
    return isHead(task) ? arrived : enter(task, arrived);
  }

  for (const task of tasks) {
    const { node, choice } = loads.siteOf(task);
    const { latencyMs, reorderingMs, serviceVariability } = choice;
    const isOperator = task.unit.kind === 'operator';
    const { inputs, rate, arrivalVariability } = task;
    let stream = merged(
      inputs.map((flow) => arrival(task, flow)),
      resultSharesOf(inputs),
    );
    const calls = loads.callsOf(task);
    if (calls) stream = after(waitAt(calls, stream, { arrivalVariability }), fixedDelay(reorderingMs));
    if (calls && isOperator) stream = answered(calls, loads.threadOf(node), stream);
    // The variability of a source or a sink is that of its work, which is not the time that it adds.
    stream = after(stream, variableDelay(latencyMs, isOperator ? serviceVariability : 0));
    if (isHead(task)) {
      const heldMs = stream.heldMs + task.heldMs;
      stream = enter(task, { ...stream, headRate: rate, variability: arrivalVariability, heldMs });
    }
    done.set(task, stream);
  }

  const results = [...sinksOf(tasks)].map(([name, own]) => {
    const streams = own.map((task) => leaving(done.get(task)!));
    return { name, ...merged(streams, sharesByRate(own)) };
  });
  const bySink = (of: (result: Progress) => number) => new Map(results.map((each) => [each.name, of(each)]));
  const { all, excess, crossings } = loads;
  return {
    latencies: bySink(({ delay, heldMs }) => medianMs(delay) + heldMs),
    costs: bySink(({ delay }) => medianMs(delay)),
    tails: bySink(({ delay, unlogged }) => tailMs(inSeries(unlogged, delay))),
    loads: all,
    fullest: all[0]!,
    excess,
    crossings,
  };
}

const after = (stream: Progress, delay: Delay): Progress => ({
  ...stream,
  delay: inSeries(stream.delay, delay),
});

const leaving = (stream: Progress): Progress =>
  after(stream, fixedDelay(Math.max(0, stream.turnEndMs - stream.delay.meanMs)));

function merged(streams: Progress[], shares: number[]): Progress {
  const parts = streams.map((stream, index) => ({ ...stream, share: shares[index]! }));
  const mean = (field: Exclude<keyof Progress, 'delay' | 'unlogged'>): number =>
    sum(parts, (part) => part.share * part[field]);
  return {
    delay: mixtureOf(parts),
    unlogged: mixtureOf(parts.map(({ unlogged, share }) => ({ delay: unlogged, share }))),
    turnEndMs: mean('turnEndMs'),
    headRate: mean('headRate'),
    variability: mean('variability'),
    heldMs: mean('heldMs'),
  };
}

const purityAt = ({ rate }: Queue, { headRate }: Progress): number =>
  Math.min(rate, headRate) / Math.max(rate, headRate) || 0;

/** The more a stream is thinned out or mixed with others, the more its arrivals are like chance. */
const variabilityAt = (queue: Queue, stream: Progress): number =>
  1 - purityAt(queue, stream) * (1 - stream.variability);

/** A call's answer queues for the thread again, behind the input that came while its own tuple was held up. */
function answered(calls: Queue, thread: Queue, stream: Progress): Progress {
  const station = { ...thread, arrivalVariability: variabilityAt(thread, stream) };
  const wait = queueingDelay({ ...station, arrivalVariability: answerVariability(station, calls) });
  return { ...stream, delay: correlated(stream.delay, wait, Math.min(1, thread.utilisation)) };
}

/** `arrivalVariability` is given where it is measured. `isLogged` says that the queue is a log on the same thread. */
function waitAt(
  queue: Queue,
  stream: Progress,
  { arrivalVariability, isLogged }: { arrivalVariability?: number; isLogged?: boolean } = {},
): Progress {
  const { utilisation } = queue;
  if (utilisation === 0) return stream;
  const purity = purityAt(queue, stream);
  const station = { ...queue, arrivalVariability: arrivalVariability ?? variabilityAt(queue, stream) };
  const wait = queueingDelay(station);
  // Latency counts from when an input is logged, which is after the turn that it finds in progress.
  const counted = isLogged ? Math.min(1, utilisation) : 1;
  const partOfWait = (share: number): Delay =>
    mixtureOf([
      { delay: wait, share },
      { delay: fixedDelay(0), share: 1 - share },
    ]);
  const unlogged = isLogged ? partOfWait(1 - counted) : stream.unlogged;
  const backlog = fixedDelay(Math.max(0, utilisation - 1) * OVERLOAD_MS);
  const variability = purity * departureVariability(station) + (1 - purity) * stream.variability;
  return { ...after(stream, inSeries(partOfWait(counted), backlog)), unlogged, variability };
}
