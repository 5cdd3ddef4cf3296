import { hashText } from '../platform/hash.js';
import type { Input, Step, Topology } from '../api/graph.js';
import { groupOf, NO_KEY, ownerOf } from '../api/keys.js';
import { forkBranch, type Origin, type OutputChannel, Tuple } from './tuple.js';

const MAX_KEY_LENGTH = 4_096;

function checkedKey(key: unknown): string {
  if (typeof key === 'number') return String(key);
  if (typeof key !== 'string') throw new Error(`keyBy gave ${typeof key}, and needs a string or a number`);
  if (key.length > MAX_KEY_LENGTH) throw new Error(`keyBy gave a key of over ${MAX_KEY_LENGTH} characters`);
  // Links and checkpoints replace half of a surrogate pair, which would move the key to another group.
  return (key as string & { toWellFormed(): string }).toWellFormed();
}

/** Whether a timer in `step`, or after it, depends on watermarks reaching it. */
function needsWatermarks(topology: Topology, step: Step): boolean {
  const reached = new Set([step.name]);
  for (const later of topology.steps) {
    if (later.inputs.some(({ from }) => reached.has(from))) reached.add(later.name);
    if (reached.has(later.name) && later.kind === 'operator' && later.operator.state?.timers) return true;
  }
  return false;
}

/** One edge of the topology, seen from one sending task: it picks the instance that gets each tuple. */
export class Partitioner {
  /** The name of the step that it leads to. */
  readonly to: string;
  readonly carriesWatermarks: boolean;
  readonly keyOf: Input['keyOf'];
  private readonly input: Input;
  /** Keeps ids apart where two paths from one origin meet again. */
  private readonly mergeSalt: number;

  constructor(
    topology: Topology,
    to: Step,
    inputIndex: number,
    /** One for each instance of `to`. */
    readonly outlets: readonly OutputChannel[],
  ) {
    this.to = to.name;
    this.input = to.inputs[inputIndex]!;
    this.keyOf = this.input.keyOf;
    this.mergeSalt = inputIndex === 0 ? 0 : hashText(`${to.name}<${inputIndex}`);
    this.carriesWatermarks = needsWatermarks(topology, to);
  }

  /** Throws what the user's key function throws. */
  keyFor(value: unknown, inherited: string): string {
    const { keyOf } = this;
    return keyOf ? checkedKey(keyOf(value)) : inherited;
  }

  send(value: unknown, key: string, origin: Origin, parentBranch: number): void {
    const { outlets, mergeSalt } = this;
    const branch = mergeSalt ? forkBranch(parentBranch, mergeSalt, 0) : parentBranch;
    if (outlets.length === 1) {
      outlets[0]!.send(new Tuple(value, key, origin, branch));
    } else if (this.input.broadcast) {
      outlets.forEach((outlet, i) =>
        outlet.send(new Tuple(value, key, origin, i ? forkBranch(branch, 1, i) : branch)),
      );
    } else {
      // By position and not in turn, so that a replay takes the same path.
      const lane = key === NO_KEY ? origin.position : groupOf(key);
      outlets[ownerOf(lane, outlets.length)]!.send(new Tuple(value, key, origin, branch));
    }
  }
}
