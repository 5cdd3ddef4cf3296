// A dead letter: a tuple that a step rejected, with everything needed to hand it to that step again.
import { inspect } from 'node:util';
import { encode } from '../platform/codec.js';
import type { Sending } from './context.js';
import type { Graph } from './graph.js';
import { type Region, taskId, type Unit } from './execution-graph.js';
import { groupOf, NO_KEY, ownerOf } from './keys.js';
import { currentStepOf } from './renames.js';

const MAX_REASON = 4_000;

export interface Letter {
  /** When the tuple was rejected. */
  time: number;
  step: string;
  reason: string;
  /** The tuple's value, as msgpack. */
  value: Uint8Array;
  key: string;
  origin: { log: string; position: number; at: number };
  branch: number;
  isSpread: boolean;
  /** The task that rejected the tuple. `isHead` is true for the log reader of a source or buffer. */
  task: { node: string; instance: number; parallelism: number; isHead: boolean };
  /**
   * Absent for an input of the step. Otherwise the value is:
   * - `unlogged`: what a source refused to log.
   * - `internal`: a timer, or a part of the step's state.
   * - `text`: a description of a value that could not be encoded.
   */
  kind?: 'unlogged' | 'internal' | 'text';
  /** For a value that an RxJS operator had held: that operator's id. For a join: the side, or `pair`. */
  heldBy?: string;
  sending?: Sending;
  /** For an output whose key could not be computed: the receiving step, and which of the edges to that step. */
  route?: { to: string; index: number };
}

/** Ids rise in the order in which letters were stored. */
export interface StoredLetter extends Letter {
  id: number;
}

/** Encodes a letter's value and shortens its reason. A value that cannot be encoded is replaced by a description. */
export function contentOf(
  value: unknown,
  fullReason: string,
  kind?: Letter['kind'],
): Pick<Letter, 'value' | 'reason' | 'kind'> {
  const reason = fullReason.slice(0, MAX_REASON);
  try {
    return { value: encode(value), reason, kind };
  } catch {
    const limits = { depth: 16, maxArrayLength: 10_000, maxStringLength: 2 ** 20, breakLength: Infinity };
    return { value: encode(inspect(value, { ...limits, customInspect: false })), reason, kind: 'text' };
  }
}

/** Why the letter cannot be replayed into this topology, or `undefined` if it can. */
export function whyNotReplayable(topology: Graph, letter: Letter): string | undefined {
  const { kind, route, task } = letter;
  const step = currentStepOf(topology, letter.step);
  if (!step) return `there is no step "${letter.step}": if it was renamed, give it { was: '${letter.step}' }`;
  if (kind === 'text') return 'the value could not be encoded, so only a description of it was kept';
  if (kind === 'internal') return `the value is a timer or a partial result of "${step.name}", not an input`;
  if (kind === 'unlogged' && !(step.kind === 'source' && step.source.readmit))
    return `the source "${step.name}" cannot take back what it has rejected`;
  if (route && !currentStepOf(topology, route.to)?.inputs.some(({ from }) => from === step.name))
    return `"${step.name}" no longer feeds "${route.to}"`;
  if (step.kind !== 'buffer' && task.isHead !== (step.kind === 'source'))
    return `"${step.name}" is now another kind of step`;
  return undefined;
}

/** The task that gets a replayed letter, if that task is in this region. */
export function taskFor(topology: Graph, { heads, body }: Region, letter: Letter): string | undefined {
  const step = currentStepOf(topology, letter.step);
  const unit = (letter.task.isHead ? heads : body).find(
    ({ step: name, copyOn }) => name === step?.name && (copyOn ?? letter.task.node) === letter.task.node,
  );
  return unit && taskId(unit, instanceFor(unit, letter));
}

function instanceFor({ parallelism }: Unit, { task, key, origin }: Letter): number {
  // An instance's copy of a broadcast tuple must go back to that instance, whatever its key.
  if (task.parallelism === parallelism) return task.instance;
  return ownerOf(key === NO_KEY ? origin.position : groupOf(key), parallelism);
}
