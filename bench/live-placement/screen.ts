// A static deployment as a network of first-come, first-served queues. It takes milliseconds, so it can rank all the
// deployments for the few that are worth a run. It shares nothing with the model that Freshet plans by.
import TinyQueue from 'tinyqueue';
import type { Outcome, Trial } from './outcome.js';
import type { Result } from './pipeline.js';
import { type NodeId, NODES } from './scenarios.js';
import { callsOf, gapsOf } from './workload.js';

/** A reading's way through the cluster. It yields each time that it must wait for, in ms. */
type Journey = Generator<number, void>;

export function screen({ scenario, deployment, seed, ms }: Required<Trial>): Omit<Outcome, 'status'> {
  const { steps, phases, slowness, sinkOn } = scenario;
  const calls = steps.map((_, index) => callsOf(scenario, index, seed));
  const results: Result[] = [];
  let now = 0;

  /** By thread, or direction of a link: when it has done all that it has been given. */
  const freeAt = new Map<number, number>();
  function occupy(resource: number, forMs: number): number {
    const until = Math.max(now, freeAt.get(resource) ?? 0) + forMs;
    freeAt.set(resource, until);
    return until;
  }

  const compute = (node: NodeId, forMs: number): number => occupy(NODES.indexOf(node), forMs);
  const send = (from: number, to: number, forMs: number): number =>
    occupy(NODES.length * (from + 1) + to, forMs);

  /** By step: when each call's result left. They leave in order, and keep their places until then. */
  const leftAt = steps.map((): number[] => []);
  function call(index: number, forMs: number): number {
    const left = leftAt[index]!;
    const start = Math.max(now, left.at(-(steps[index]!.concurrency ?? 1)) ?? 0);
    left.push(Math.max(start + forMs, left.at(-1) ?? 0));
    return left.at(-1)!;
  }

  function* cross(from: NodeId, to: NodeId, bytes: number): Journey {
    for (let [at, end] = [NODES.indexOf(from), NODES.indexOf(to)]; at !== end;) {
      const next = at + Math.sign(end - at);
      let until = 0;
      const { links } = phases.find((phase) => now < (until += phase.ms)) ?? phases.at(-1)!;
      const { mbps, delayMs = 0 } = links[Math.min(at, next)]!;
      yield send(at, next, bytes / (125 * mbps!)) + delayMs;
      at = next;
    }
  }

  function* journey(n: number, dueAt: number): Journey {
    let [node, bytes]: [NodeId, number] = ['edge', scenario.inputBytes];
    /** The work that the reading has for the thread, which does it in one turn. */
    let turnMs = 0;
    for (const [index, next] of [...deployment, sinkOn as NodeId].entries()) {
      if (next !== node) {
        yield compute(node, turnMs);
        yield* cross(node, next, bytes);
        [node, turnMs] = [next, 0];
      }
      const step = steps[index];
      if (!step) break;
      const { ms, isKept } = calls[index]!(n);
      if (step.kind === 'compute') turnMs += ms * slowness[node];
      else {
        yield compute(node, turnMs);
        turnMs = 0;
        yield call(index, ms);
      }
      if (!isKept) return void compute(node, turnMs);
      bytes = step.outputBytes;
    }
    yield compute(node, turnMs);
    results.push({ dueAt, loggedAt: dueAt, doneAt: now });
  }

  const events = new TinyQueue<{ at: number; order: number; journey: Journey }>(
    [],
    (a, b) => a.at - b.at || a.order - b.order,
  );
  let order = 0;
  const resumeAt = (at: number, journey: Journey): void => events.push({ at, order: order++, journey });

  function* source(): Journey {
    const gapAfter = gapsOf(scenario, seed);
    for (let n = 0; ; n++) {
      resumeAt(now, journey(n, now));
      yield now + gapAfter(now);
    }
  }

  resumeAt(0, source());
  for (let event; (event = events.pop()!).at <= ms;) {
    now = event.at;
    const { done, value } = event.journey.next();
    if (!done) resumeAt(value, event.journey);
  }
  return { results, startAt: 0 };
}
