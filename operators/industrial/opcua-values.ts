// Turns the changes of OPC UA nodes into readings, dead letters and problems.
import { isDeepStrictEqual } from 'node:util';
import type { SourceContext } from 'freshet';
import { series, type Reading } from '../reading.js';
import { fromFloat32, fromInt64, readingOf, type Point } from './device.js';
import { isGood, type DataValue, type Library } from './opcua-library.js';

/** The bits of a status code which say that the server's queue has dropped values. */
const OVERFLOW = 0x480;
const SCALAR = 0;

export interface OpcUaNode extends Point {
  id: string;
}

/** The value for a reading, or why there is none. */
function valueOf(
  { statusCode, value: { dataType, arrayType, value } }: DataValue,
  library: Library,
): Reading['value'] | { problem: string } {
  const type = library.DataType[dataType];
  if (!isGood(statusCode)) return { problem: `its quality is ${statusCode.name.split('#')[0]}` };
  if (value === null || value === undefined) return { problem: 'it has no value' };
  if (arrayType !== SCALAR) return { problem: `it is an array of ${type}, and a reading has one value` };
  if (typeof value === 'boolean' || typeof value === 'string') return value;
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) return { problem: `it is ${value}` };
    return type === 'Float' ? fromFloat32(value) : value;
  }
  if (value instanceof Date) return value.getTime();
  if (type === 'LocalizedText') return (value as { text: string | null }).text ?? '';
  if (type === 'Int64' || type === 'UInt64') {
    const [high, low] = value as [number, number];
    const bits = (BigInt(high) << 32n) | BigInt(low >>> 0);
    return fromInt64(type === 'Int64' ? BigInt.asIntN(64, bits) : BigInt.asUintN(64, bits));
  }
  return { problem: `its type is ${type}, and a reading is a number, a boolean or text` };
}

/** A server that has no time sends the year 1601. */
function timeOf({ sourceTimestamp, serverTimestamp }: DataValue): number {
  return [sourceTimestamp, serverTimestamp].map(Number).find((time) => time > 0) ?? Date.now();
}

/** What a dead letter holds of a value. The library's own classes cannot be stored. */
function storable(value: unknown): unknown {
  if (ArrayBuffer.isView(value) || typeof value !== 'object') return value;
  return JSON.parse(JSON.stringify(value));
}

export class NodeValues {
  /**
   * Each node's last value, or what its last dead letter said. A server reports only changes, so an equal one is the
   * current value, sent again after a reconnection.
   */
  private readonly last = new Map<OpcUaNode, unknown>();
  private readonly problems = new Map<OpcUaNode, string>();

  constructor(
    private readonly context: SourceContext<Reading>,
    private readonly library: Library,
    nodes: readonly OpcUaNode[],
  ) {
    const logged = new Map(context.recent().map(({ value }) => [series(value), value.value]));
    for (const node of nodes) {
      const value = logged.get(series(node));
      if (value !== undefined) this.last.set(node, value);
    }
  }

  onMonitored(node: OpcUaNode): void {
    this.problems.delete(node);
  }

  onProblem(node: OpcUaNode, problem: string): string {
    const message = `"${node.name}" (${node.id}): ${problem}`;
    this.problems.set(node, message);
    return message;
  }

  reportProblems(): void {
    this.context.setProblems([...this.problems.values()]);
  }

  /** Resolves once the change is on disk. */
  async onChange(node: OpcUaNode, change: DataValue): Promise<void> {
    const { context } = this;
    if ((change.statusCode.value & OVERFLOW) === OVERFLOW)
      context.warnOfLoss("the server's queue overflowed, and it dropped the oldest values: raise queueSize");

    const value = valueOf(change, this.library);
    const time = timeOf(change);
    if (typeof value !== 'object') {
      this.problems.delete(node);
      if (this.isNew(node, value)) await context.accept(readingOf(node, value, time, context));
      return;
    }
    const reason = this.onProblem(node, value.problem);
    const held = { sensor: node.sensor, name: node.name, value: storable(change.value.value) };
    if (this.isNew(node, [held, reason])) await context.reject({ ...held, time }, reason);
  }

  private isNew(node: OpcUaNode, value: unknown): boolean {
    const isRepeat = isDeepStrictEqual(value, this.last.get(node));
    this.last.set(node, value);
    return !isRepeat;
  }
}
