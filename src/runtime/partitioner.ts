import { hashText } from '../platform/hash.js';
import { type Input, type Step, stepsFrom, type Topology } from '../api/graph.js';
import { groupOf, NO_KEY, ownerOf, wellFormed } from '../api/keys.js';
import { dependsOnWatermarks } from './order.js';
import { forkBranch, type Item, type Origin, type OutputChannel, Tuple } from './tuple.js';

const MAX_KEY_LENGTH = 4_096;

function checkedKey(key: unknown): string {
  if (typeof key === 'number') return String(key);
  if (typeof key !== 'string') throw new Error(`keyBy gave ${typeof key}, and needs a string or a number`);
  if (key.length > MAX_KEY_LENGTH) throw new Error(`keyBy gave a key of over ${MAX_KEY_LENGTH} characters`);
  return wellFormed(key);
}

/** One edge of the topology, as one sending task sees it. Picks the instance that gets each tuple. */
export class Partitioner {
  /** The name of the receiving step. */
  readonly to: string;
  /** Watermarks are sent only if the receiving step, or one after it, has timers. */
  readonly carriesWatermarks: boolean;
  /** The receiving step, or one after it, keeps state. */
  readonly feedsState: boolean;
  readonly keyOf: Input['keyOf'];
  /** Watermarks have all their fields, and must come promptly. */
  readonly carriesProgress: boolean;
  private activeAt = -Infinity;
  private readonly input: Input;
  /** Keeps ids apart where two paths from one origin meet again. */
  private readonly mergeSalt: number;

  constructor(
    topology: Topology,
    to: Step,
    inputIndex: number,
    /** A channel to each instance of `to`. */
    private readonly channels: readonly OutputChannel[],
  ) {
    this.to = to.name;
    this.input = to.inputs[inputIndex]!;
    this.keyOf = this.input.keyOf;
    this.carriesProgress = dependsOnWatermarks(topology, to);
    this.mergeSalt = inputIndex === 0 ? 0 : hashText(`${to.name}<${inputIndex}`);
    const states = stepsFrom(topology, to.name).flatMap(
      (step) => (step.kind === 'operator' && step.operator.state) || [],
    );
    this.feedsState = states.length > 0;
    this.carriesWatermarks = states.some(({ timers }) => timers);
  }

  /** Throws what the user's key function throws. */
  keyFor(value: unknown, inherited: string): string {
    const { keyOf } = this;
    return keyOf ? checkedKey(keyOf(value)) : inherited;
  }

  /** Each channel gets its own copy, because a queue updates a waiting watermark in place. */
  sendToAll(item: Exclude<Item, Tuple>): void {
    for (const channel of this.channels) channel.send({ ...item });
  }

  sendWatermark(watermark: number, complete: number): void {
    if (this.carriesProgress) this.sendToAll({ watermark, complete, activeAt: this.activeAt });
    else if (this.carriesWatermarks) this.sendToAll({ watermark });
  }

  send(value: unknown, key: string, origin: Origin, parentBranch: number): void {
    const { channels, mergeSalt } = this;
    if (origin.at > this.activeAt) this.activeAt = origin.at;
    const branch = mergeSalt ? forkBranch(parentBranch, mergeSalt, 0) : parentBranch;
    if (channels.length === 1) {
      channels[0]!.send(new Tuple(value, key, origin, branch));
    } else if (this.input.broadcast) {
      channels.forEach((channel, i) =>
        channel.send(new Tuple(value, key, origin, i ? forkBranch(branch, 1, i) : branch)),
      );
    } else {
      // By position, not round-robin, so that recovery sends the tuple to the same instance.
      const group = key === NO_KEY ? origin.position : groupOf(key);
      channels[ownerOf(group, channels.length)]!.send(new Tuple(value, key, origin, branch));
    }
  }
}
