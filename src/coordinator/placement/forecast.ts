// What a placement would be like: each sink's latency, and how full its fullest node or link would be.
import { sum } from '../../platform/collections.js';
import { bytesPerMs, type Path } from '../../transport/links.js';
import type { Network } from './network.js';
import type { Seats } from './placer.js';
import { RESOURCES, type Site } from './site.js';
import { type Flow, seated, type WorkflowVertex } from './workflow.js';

/** To encode, sign, check and decode a tuple. */
const CODEC = { ms: 0.02, bytesPerMs: 100_000 };
/** Gives an input that is silent some weight in a mean. */
const TRICKLE = 1e-6;

export interface Forecast {
  /** By sink step, in ms. */
  latencies: Map<string, number>;
  /** The same without the waits in buffers, which no placement changes. */
  costs: Map<string, number>;
  /** Above 1, what is named cannot keep up. */
  fullest: { name: string; share: number };
}

export const codecMs = (bytes: number): number => CODEC.ms + bytes / CODEC.bytesPerMs;

const transitMs = ({ delayMs, mbps }: Path, bytes: number): number =>
  delayMs + bytes / bytesPerMs(mbps) + codecMs(bytes);

/** When a tuple reached its task's node, when the task was done with it, and how many buffers it has passed. */
type Times = Record<'entered' | 'done' | 'buffers', number>;

function meanOf<T extends { rate: number }>(items: T[], of: (item: T) => number): number {
  const weight = ({ rate }: T): number => rate + TRICKLE;
  return items.length > 0 ? sum(items, (item) => weight(item) * of(item)) / sum(items, weight) : 0;
}

export function forecast(
  tasks: WorkflowVertex[],
  locations: Seats,
  network: Network,
  checkpointMs: number,
): Forecast {
  const places = new Map(tasks.map((task) => [task, seated(task, locations.get(task.id)!)]));
  const siteOf = (task: WorkflowVertex): Site => places.get(task)!.site;

  // Nothing leaves a node until its main thread has done all that one input gives it to do.
  const inputRates = new Map<string, number>();
  const workMs = new Map<string, number>();
  const turnOf = (task: WorkflowVertex): string => `${task.region} ${siteOf(task).id}`;
  for (const [task, { choice }] of places) {
    if (task.unit.kind === 'source' || task.unit.kind === 'buffer') add(inputRates, task.region, task.rate);
    add(workMs, turnOf(task), 1_000 * choice.load.mainThread);
  }
  const times = new Map<WorkflowVertex, Times>();
  const leaves = (task: WorkflowVertex): number => {
    const { entered, done } = times.get(task)!;
    return Math.max(done, entered + workMs.get(turnOf(task))! / (inputRates.get(task.region) || Infinity));
  };

  for (const [task, { site, choice }] of places) {
    const isHere = ({ from }: Flow): boolean => siteOf(from) === site;
    const arrival = (flow: Flow): number =>
      leaves(flow.from) + transitMs(network.between(siteOf(flow.from), site), flow.bytes);
    // Beside other input, a broadcast brings settings or a model, and no result waits for it.
    const direct = task.inputs.filter(({ broadcast }) => !broadcast);
    const mean = (field: keyof Times): number =>
      meanOf(direct.length > 0 ? direct : task.inputs, (flow) =>
        isHere(flow) || field === 'buffers' ? times.get(flow.from)![field] : arrival(flow),
      );
    const isBuffer = task.unit.kind === 'buffer';
    const done = mean('done') + choice.serviceMs;
    const entered = task.unit.kind === 'source' || isBuffer ? done : mean('entered');
    times.set(task, { entered, done, buffers: mean('buffers') + Number(isBuffer) });
  }

  const [latencies, costs] = [new Map<string, number>(), new Map<string, number>()];
  const sinks = tasks.filter(({ unit }) => unit.kind === 'sink');
  for (const name of new Set(sinks.map(({ step }) => step.name))) {
    const own = sinks.filter(({ step }) => step.name === name);
    costs.set(name, meanOf(own, leaves));
    // A buffer lets its records go at the next checkpoint.
    latencies.set(
      name,
      costs.get(name)! + (meanOf(own, (task) => times.get(task)!.buffers) * checkpointMs) / 2,
    );
  }
  return { latencies, costs, fullest: fullestOf(places, network) };
}

function fullestOf(
  places: Map<WorkflowVertex, ReturnType<typeof seated>>,
  network: Network,
): Forecast['fullest'] {
  const shares = new Map<string, number>();
  const names = { mainThread: 'main thread', cpu: 'CPU', ram: 'memory' };
  for (const [{ inputs }, { site, choice }] of places) {
    for (const resource of RESOURCES) {
      const isShared = site.local && resource !== 'mainThread';
      const owner = isShared ? 'this machine' : `node ${site.id}`;
      add(shares, `the ${names[resource]} of ${owner}`, choice.load[resource] / site.capacity[resource]);
    }
    for (const { from, rate, bytes } of inputs) {
      const sender = places.get(from)!.site;
      if (sender === site) continue;
      const shareOf = ({ mbps }: Path): number => (rate * bytes) / 1_000 / bytesPerMs(mbps);
      add(shares, `the link from ${sender.id} to ${site.id}`, shareOf(network.between(sender, site)));
      for (const end of [sender, site])
        add(shares, `the uplink of node ${end.id}`, shareOf(network.leg(end)));
    }
  }
  const [name, share] = [...shares].reduce((a, b) => (b[1] > a[1] ? b : a));
  return { name, share };
}

function add(totals: Map<string, number>, key: string, amount: number): void {
  totals.set(key, (totals.get(key) ?? 0) + amount);
}
