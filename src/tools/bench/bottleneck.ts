// Names what set the limit, from the snapshots of a trial whose backlog grew.
import { stepNameOf } from '../../api/execution-graph.js';
import type { Graph } from '../../api/graph.js';
import { percent } from '../../coordinator/figures.js';
import { backlogInside, growthOf, lastThird, type Snapshot, totalAt } from './backlog.js';

/** A thread that is busy for this share of the time has no room left. */
const FULL = 0.9;
/** A step's calls may be its limit if it has some in flight for this share of the time. */
const MOSTLY = 0.7;
/** A step holds the input up if this much of the backlog's growth is at it. */
const SHARE_OF_GROWTH = 0.3;

export interface Bottleneck {
  /** The busiest step, if no step is the limit. */
  step: string;
  /** Null if no limit was reached. */
  limitedBy: 'main-thread' | 'calls' | 'link' | 'broker' | 'generator' | null;
  reason: string;
}

/** A step's share of the time on one node, and how busy that node's main thread was. */
interface Use {
  step: string;
  node: string;
  computing: number;
  thread: number;
}

function usesBetween(first: Snapshot, last: Snapshot): Use[] {
  return [...last.nodes].flatMap(([node, { thread, tasks }]) => {
    const before = first.nodes.get(node);
    if (!before) return [];
    const spanMs = thread.at - before.thread.at;
    const busy = 1 - (thread.idleMs - before.thread.idleMs) / spanMs;
    const computing = new Map<string, number>();
    for (const [id, { syncMs }] of tasks) {
      const share = (syncMs - (before.tasks.get(id)?.syncMs ?? 0)) / spanMs;
      computing.set(stepNameOf(id), share + (computing.get(stepNameOf(id)) ?? 0));
    }
    // A step's time is estimated from samples, and may come out above its thread's.
    return [...computing].map(([step, share]) => ({
      step,
      node,
      computing: Math.min(busy, share),
      thread: busy,
    }));
  });
}

const heaviestOf = (uses: Use[]): Use | undefined => uses.toSorted((a, b) => b.computing - a.computing)[0];

function onMainThread({ step, node, computing, thread }: Use): Bottleneck {
  const reason =
    `the main thread of node ${node} is busy for ${percent(thread)} of the time, ` +
    `and ${step} takes ${percent(computing)}, the most of any step there`;
  return { step, limitedBy: 'main-thread', reason };
}

/** For a trial that was sustained. */
export function busiestOf(snapshots: readonly Snapshot[]): Bottleneck {
  const { step } = heaviestOf(usesBetween(snapshots[0]!, snapshots.at(-1)!))!;
  return { step, limitedBy: null, reason: 'no limit was reached' };
}

/** `lost` counts the messages that the broker acknowledged and never delivered. */
export function bottleneckOf(topology: Graph, snapshots: readonly Snapshot[], lost: number): Bottleneck {
  const [first, last] = [snapshots[0]!, snapshots.at(-1)!];
  const uses = usesBetween(first, last);
  const busiest = heaviestOf(uses)!;
  const kindOf = (name: string): string => topology.steps.find((step) => step.name === name)!.kind;
  const fullNodes = uses.filter(({ thread }) => thread >= FULL);
  const growth = (quantity: (snapshot: Snapshot) => number): number => growthOf(snapshots, quantity);
  const [unsent, unlogged, inside] = [
    growth((s) => s.unsent),
    growth((s) => s.unlogged),
    growth(backlogInside),
  ];
  const ofBroker = (reason: string): Bottleneck => ({ step: busiest.step, limitedBy: 'broker', reason });

  if (unsent + unlogged > Math.max(0, inside) || (lost > 0 && inside < lost)) {
    const wasHeld = last.heldMs - first.heldMs > (1 - FULL) * (last.at - first.at);
    if (unsent > unlogged && !wasHeld)
      return { step: busiest.step, limitedBy: 'generator', reason: 'it could not make messages any faster' };
    const source = fullNodes.find(({ step }) => kindOf(step) === 'source');
    if (source) return onMainThread(heaviestOf(uses.filter(({ node }) => node === source.node))!);
    return ofBroker(lost > 0 ? `it dropped ${lost} messages` : 'it could not pass the input on any faster');
  }

  // Backpressure fills every queue before the bottleneck, so the last step with a queue is the one to look at.
  const waiting = topology.steps.findLast(
    ({ name }) =>
      lastThird(snapshots).every(({ steps }) => steps.get(name)!.queued > 0) ||
      growth(({ steps }) => steps.get(name)!.total) >= SHARE_OF_GROWTH * inside,
  );
  const own = uses.filter(({ step }) => step === waiting?.name);
  const calling = snapshots.filter(({ nodes }) => waiting && totalAt(nodes, waiting.name, 'inFlight') > 0);
  const isCalling = calling.length >= MOSTLY * snapshots.length;
  const heaviest =
    heaviestOf(fullNodes.filter(({ node }) => own.some((use) => use.node === node))) ?? heaviestOf(fullNodes);
  if (isCalling && waiting!.kind === 'operator' && !(heaviest && heaviest.computing > 0.5))
    return { step: waiting!.name, limitedBy: 'calls', reason: 'its input waits for its calls to end' };
  if (heaviest || !waiting) return onMainThread(heaviest ?? busiest);

  const { inTransit, total } = last.steps.get(waiting.name)!;
  if (inTransit > total / 2)
    return { step: waiting.name, limitedBy: 'link', reason: 'its input waits for the link to its node' };
  if (isCalling && waiting.kind === 'sink')
    return ofBroker(`it could not take the results of ${waiting.name} any faster`);
  return onMainThread(busiest);
}
