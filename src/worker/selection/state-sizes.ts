import { decode, encode } from '../../platform/codec.js';
import type { OperatorTask } from '../../runtime/operator-task.js';

const SAMPLED_KEYS = 16;
/** Converting a copy of a large state takes time, so it is done for few keys, and again only after a change. */
const CONVERTED_KEYS = 3;
const STALE_GROWTH = 1.25;

/** The memory that a task's keyed state takes, and would take with another implementation, from a sample of keys. */
export class StateSizes {
  private bytesPerKey = 0;
  /** By implementation: the most that a key has taken with it, which is what it would grow back to. */
  private readonly highest = new Map<string, number>();
  private readonly converted = new Map<string, { from: number; to: number }>();

  constructor(private readonly task: OperatorTask) {}

  update(): void {
    const { implementation } = this.task;
    this.bytesPerKey = this.meanBytes(SAMPLED_KEYS, (state) => state) ?? 0;
    this.highest.set(implementation, Math.max(this.highest.get(implementation) ?? 0, this.bytesPerKey));
  }

  bytesWith(name: string, mayConvert: boolean): number {
    const { task, bytesPerKey } = this;
    const keys = task.store?.keysInMemory ?? 0;
    if (name === task.implementation || bytesPerKey === 0) return keys * bytesPerKey;
    return keys * (this.highest.get(name) || (mayConvert ? this.afterConverting(name) : bytesPerKey));
  }

  private afterConverting(name: string): number {
    const { bytesPerKey: from } = this;
    const { adopt } = this.task.step.operator.implementations[name]!;
    let known = this.converted.get(name);
    if (adopt && (!known || Math.max(from / known.from, known.from / from) > STALE_GROWTH)) {
      const before = this.meanBytes(CONVERTED_KEYS, (state) => state);
      const after = this.meanBytes(CONVERTED_KEYS, (state) => adopt(decode(encode(state))));
      known = { from, to: before && after !== undefined ? (from * after) / before : from };
      this.converted.set(name, known);
    }
    return known ? (from * known.to) / known.from : from;
  }

  /** Gives `undefined` if the operator has no `bytesOf`, or its code fails. */
  private meanBytes(keys: number, convert: (state: unknown) => unknown): number | undefined {
    const { store, step } = this.task;
    const bytesOf = step.operator.state?.bytesOf;
    if (!store || !bytesOf) return undefined;
    try {
      const states = store.sample(keys);
      const mean = states.reduce((sum: number, state) => sum + bytesOf(convert(state)), 0) / states.length;
      return mean >= 0 && mean < Infinity ? mean : undefined;
    } catch {
      return undefined;
    }
  }
}
