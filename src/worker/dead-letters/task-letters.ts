import type { TaskOrder } from '../../protocol/regions.js';
import { decode } from '../../platform/codec.js';
import { sizeOfLetter } from '../../stores/checkpoints/letters.js';
import type { RejectionDetails } from '../../runtime/host.js';
import type { Task } from '../../runtime/task.js';
import { Tuple } from '../../runtime/tuple.js';
import type { Topology } from '../../api/graph.js';
import { stepOf } from '../../api/execution-graph.js';
import { contentOf, type Letter } from '../../api/letter.js';
import { currentStepOf } from '../../api/renames.js';

/** With this many bytes of letters waiting for a checkpoint, a task takes no input until a checkpoint has begun. */
const MAX_UNSAVED_BYTES = 4 * 2 ** 20;

/** Collects one task's dead letters between barriers, and hands replayed letters back to the task. */
export class TaskLetters {
  private letters: Letter[] = [];
  private bytes = 0;
  private isHolding = false;
  /** Replayed input that its source has refused again. */
  private readonly unlogged = new WeakSet<Tuple>();

  constructor(
    private readonly task: Task,
    private readonly order: TaskOrder,
    private readonly topology: Topology,
    private readonly onLettersFull: () => void,
  ) {}

  add(reason: string, { tuple, partitioner }: RejectionDetails): void {
    const { task, order } = this;
    const { value, key, origin, branch, isSpread, isInternal, heldBy } = tuple;
    const { instance, isHead, unit } = order;
    const kind = this.unlogged.has(tuple) ? 'unlogged' : isInternal ? 'internal' : undefined;
    const letter: Letter = {
      // A checkpoint sorts letters by time, which must keep each task's order even if a clock steps back.
      time: Math.max(Math.floor(task.clock.now()), this.letters.at(-1)?.time ?? 0),
      step: unit.step,
      ...contentOf(value, reason, kind),
      ...{ key, origin, branch, isSpread, heldBy },
      task: { node: task.host.context.node, instance, parallelism: unit.parallelism, isHead },
      route: partitioner && {
        to: partitioner.to,
        index: task.partitionersTo(partitioner.to).indexOf(partitioner),
      },
    };
    this.letters.push(letter);
    const wasFull = this.bytes >= MAX_UNSAVED_BYTES;
    this.bytes += sizeOfLetter(letter);
    if (wasFull || this.bytes < MAX_UNSAVED_BYTES) return;
    task.onPressure((this.isHolding = true));
    this.onLettersFull();
  }

  /** Lets the task take input again, because a barrier is coming and must get through. */
  resume(): void {
    if (this.isHolding) this.task.onPressure((this.isHolding = false));
  }

  /** Removes the letters, for the checkpoint of the barrier that the task is passing. */
  take(): Letter[] {
    this.resume();
    this.bytes = 0;
    return this.letters.splice(0);
  }

  /** Resolves when the task has taken them all, in order. */
  redeliver(letters: readonly Letter[]): Promise<void> {
    return this.task.interleave(letters.map((letter) => () => this.redeliverOne(letter)));
  }

  private redeliverOne({ value, key, origin, branch, isSpread, heldBy, kind, route }: Letter): void {
    const { task, topology, order } = this;
    const tuple = new Tuple(decode(value), key, origin, branch);
    tuple.isSpread = isSpread && order.unit.parallelism > 1;
    tuple.heldBy = heldBy;
    if (route) {
      const partitioners = task.partitionersTo(currentStepOf(topology, route.to)!.name);
      return task.redeliverOutput(tuple, partitioners[route.index] ?? partitioners[0]!);
    }
    const step = stepOf(topology, order.unit);
    try {
      if (kind === 'unlogged' && step.kind === 'source') step.source.readmit!(tuple.value);
    } catch (error) {
      this.unlogged.add(tuple);
      return task.reject(tuple, error);
    }
    task.redeliverInput(tuple);
  }
}
