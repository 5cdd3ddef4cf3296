// Where input waits, and whether that grows. It needs no results, so it also works where they are rare or late.
import { stepNameOf } from '../../api/execution-graph.js';
import type { Graph } from '../../api/graph.js';
import { sum } from '../../platform/collections.js';
import type { NodeMeters, TaskMeter } from '../../protocol/meters.js';

/** A rate is sustained unless the backlog grows by more than this share of the input. */
const TOLERANCE = 0.01;
/** At a step that gets fewer tuples for each message than this, a few that wait are chance, and no backlog. */
const RARE = { tuplesPerMessage: 0.5, allowance: 4 };

/** What waits at one step, in input messages. */
export interface StepBacklog {
  /** On the way from another node. */
  inTransit: number;
  /** In the step's queues, or its log. */
  queued: number;
  /** All that waits, which includes calls in flight. */
  total: number;
}

export interface Snapshot {
  at: number;
  /** Messages that are due, and that the generator has not sent. */
  unsent: number;
  /** Messages that are sent, and that no source has logged. */
  unlogged: number;
  heldMs: number;
  steps: Map<string, StepBacklog>;
  nodes: Map<string, NodeMeters>;
}

/** A count, summed over a step's tasks on all nodes. */
export function totalAt(nodes: Snapshot['nodes'], step: string, count: keyof TaskMeter): number {
  const tasks = [...nodes.values()].flatMap(({ tasks }) => [...tasks]);
  return sum(tasks, ([id, meter]) => (stepNameOf(id) === step ? meter[count] : 0));
}

/** `tuplesPerMessage` tells how many of a step's tuples stand for one message. */
export function backlogByStep(
  { steps }: Graph,
  nodes: Snapshot['nodes'],
  tuplesPerMessage: (step: string) => number,
  sentSinceEmpty: (step: string) => number,
): Snapshot['steps'] {
  return new Map(
    steps.map(({ name, inputs }) => {
      const [queued, inFlight] = [totalAt(nodes, name, 'queued'), totalAt(nodes, name, 'inFlight')];
      // A tuple whose key cannot be computed counts as sent and as failed, and never arrives.
      const offered = sum(
        inputs,
        ({ from }) => totalAt(nodes, from, 'sent') - totalAt(nodes, from, 'failed'),
      );
      const inTransit = Math.max(0, offered - totalAt(nodes, name, 'received') - queued);
      const perMessage = tuplesPerMessage(name) || 1;
      const inMessages = (tuples: number): number => {
        if (perMessage >= RARE.tuplesPerMessage) return tuples / perMessage;
        const excess = Math.max(0, tuples - RARE.allowance);
        // A burst from a window or a timer stands for no more than the input since it began.
        return Math.min(excess / perMessage, Math.max(excess, sentSinceEmpty(name)));
      };
      const total = inMessages(inTransit + queued + inFlight);
      return [name, { inTransit: inMessages(inTransit), queued: inMessages(queued), total }];
    }),
  );
}

export const backlogInside = ({ steps }: Snapshot): number => sum([...steps.values()], ({ total }) => total);

export const backlogOf = (snapshot: Snapshot): number =>
  snapshot.unsent + snapshot.unlogged + backlogInside(snapshot);

const firstThird = <T>(items: readonly T[]): T[] => items.slice(0, Math.ceil(items.length / 3));
export const lastThird = <T>(items: readonly T[]): T[] => items.slice(-Math.ceil(items.length / 3));

/** How much a quantity's lowest value has risen from the first third to the last. A pause or a burst changes neither. */
export function growthOf<T>(samples: readonly T[], quantity: (sample: T) => number): number {
  return Math.min(...lastThird(samples).map(quantity)) - Math.min(...firstThird(samples).map(quantity));
}

export interface BacklogSample {
  at: number;
  backlog: number;
}

/** Whether the backlog stayed level at `rate`, and how many messages a second were handled towards the end. */
export function judge(
  rate: number,
  samples: readonly BacklogSample[],
): { sustained: boolean; throughput: number } {
  const [first, last, middle] = [
    samples[0]!,
    samples.at(-1)!,
    samples[Math.floor((samples.length - 1) / 2)]!,
  ];
  const offered = (rate * (lastThird(samples)[0]!.at - first.at)) / 1_000;
  const risePerSecond = (1_000 * (last.backlog - middle.backlog)) / (last.at - middle.at) || 0;
  // On a busy machine the lowest backlog may rise by chance, so it must also pass what was usual at the start.
  const early = firstThird(samples).toSorted((a, b) => a.backlog - b.backlog);
  const usual = early[Math.floor(early.length / 2)]!.backlog;
  const hasGrown = growthOf(samples, ({ backlog }) => backlog) > TOLERANCE * offered;
  return {
    sustained: !hasGrown || lastThird(samples).some(({ backlog }) => backlog <= usual),
    throughput: Math.min(rate, Math.max(0, rate - risePerSecond)),
  };
}
