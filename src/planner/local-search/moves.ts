import type { Layout } from './layout.js';
import type { Tables } from './tables.js';

/** The percentage of changes in which two devices trade all their operators. */
const TRADES = 6;
/** The percentage in which an operator takes a neighbour with it. */
const PAIRS = 3;
/** The most operators that one change ejects, and the percentage of them that go where the first operator was. */
const EJECTIONS = 3;
const SWAPS = 85;

/** Draws random changes to a layout, in the same sequence on every machine. */
export class Moves {
  private state = 1;

  constructor(
    private readonly tables: Tables,
    private readonly layout: Layout,
  ) {}

  /** A random whole number. It uses integers alone, which are quick even before the code is optimised. */
  below(count: number): number {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) | 0;
    return count < 0x8000 ? ((this.state >>> 17) * count) >> 15 : (this.state >>> 8) % count;
  }

  /** Starts a change that moves `operator`, and returns whether there is one to settle. */
  propose(operator: number, allowed: number): boolean {
    const { layout } = this;
    const home = layout.deviceOf[operator]!;
    const target = this.targetFor(operator);
    const config = this.configOn(operator, target);
    if (config === layout.configOf[operator]) return false;
    const kind = this.below(100);
    if (kind < TRADES) {
      this.moveAll(home, target);
      this.moveAll(target, home);
      return true;
    }
    // Most moves end here. A swap that gains is still found, when it starts from the operator that gains.
    const isPair = kind < TRADES + PAIRS;
    if (!isPair && layout.costOfMove(operator, config) - layout.finesOn(operator) > allowed) return false;
    layout.move(operator, config);
    if (isPair) this.moveTo(this.neighbourOf(operator), target);
    this.makeRoom(target, home);
    return true;
  }

  /** A device to try: a neighbour's, one a link or two from that or from its own, one in use, or any. */
  targetFor(operator: number): number {
    const { deviceOf } = this.layout;
    const kind = this.below(20);
    if (kind < 4) return deviceOf[this.neighbourOf(operator)]!;
    if (kind < 14) {
      const device = this.nextTo(deviceOf[kind < 12 ? this.neighbourOf(operator) : operator]!);
      return kind % 2 === 0 ? device : this.nextTo(device);
    }
    if (kind < 17) return deviceOf[this.below(deviceOf.length)]!;
    return this.tables.devices[this.within(this.tables.configsAt, operator)]!;
  }

  /** One of the operator's configurations on the device or, if it has none there, its present one. */
  configOn(operator: number, device: number): number {
    const { firstConfig, configCounts, deviceCount } = this.tables;
    const at = operator * deviceCount + device;
    const present = this.layout.configOf[operator]!;
    const count = configCounts[at]!;
    return count === 0 ? present : firstConfig[at]! + this.below(count);
  }

  /** An ejection chain: an overloaded device sends an operator away, which may overload the next. */
  private makeRoom(target: number, home: number): void {
    const { layout } = this;
    let device = target;
    for (let ejections = 0; ejections < EJECTIONS && layout.isOverloaded(device); ejections++) {
      const ejected = this.guestOf(device);
      // One chain in eight stops short, and pays the fine.
      if (ejected < 0 || this.below(8) === 0) return;
      const next = this.below(100) < SWAPS ? home : this.targetFor(ejected);
      this.moveTo(ejected, next);
      if (!layout.isOverloaded(device)) device = next;
    }
  }

  private moveAll(from: number, to: number): void {
    const { firstOn, nextOn } = this.layout;
    for (let o = firstOn[from]!; o >= 0; o = nextOn[o]!) this.moveTo(o, to);
  }

  private moveTo(operator: number, device: number): void {
    this.layout.move(operator, this.configOn(operator, device));
  }

  private neighbourOf(operator: number): number {
    const { edgesAt, neighbours } = this.tables;
    return edgesAt[operator] === edgesAt[operator + 1]
      ? operator
      : neighbours[this.within(edgesAt, operator)]!;
  }

  private nextTo(device: number): number {
    const { adjacentAt, adjacent } = this.tables;
    return adjacentAt[device] === adjacentAt[device + 1]
      ? device
      : adjacent[this.within(adjacentAt, device)]!;
  }

  /** One of the operators on the device, or -1. */
  private guestOf(device: number): number {
    const { firstOn, nextOn } = this.layout;
    let count = 0;
    for (let o = firstOn[device]!; o >= 0; o = nextOn[o]!) count++;
    let guest = firstOn[device]!;
    for (let skipped = this.below(count); skipped > 0; skipped--) guest = nextOn[guest]!;
    return guest;
  }

  private within(listAt: Int32Array, owner: number): number {
    return listAt[owner]! + this.below(listAt[owner + 1]! - listAt[owner]!);
  }
}
