import type { Choices } from '../draft.js';
import type { Arc, Model } from '../model.js';
import { termsFor, type Terms } from '../weights.js';
import type { Delays } from './delays.js';
import type { Tables } from './tables.js';
import { Usage } from './usage.js';

/**
 * A complete plan that prices a change in time proportional to the edges that it touches. A change is a few
 * calls of `move`, and then one of `settle`. Its price is what it adds to the weighted cost (see `Weights`)
 * and to the fines (see `Usage`).
 */
export class Layout {
  readonly usage: Usage;
  /** By operator, with the pending moves. Configurations are numbered as in `Tables`. */
  readonly configOf: Int32Array;
  readonly deviceOf: Int32Array;
  /** The operators on a device, without the pending moves, as a list that ends in -1. */
  readonly firstOn: Int32Array;
  readonly nextOn: Int32Array;
  /** The weighted cost, under the weights that held at `reset`. */
  cost = NaN;

  private readonly times: Terms;
  /** `configOf` without the pending moves. */
  private readonly settled: Int32Array;
  private readonly moved: Int32Array;
  private readonly hasFlows: boolean;
  private movedCount = 0;
  private pendingCost = NaN;
  private linkFines = NaN;

  constructor(
    private readonly model: Model,
    private readonly tables: Tables,
    private readonly delays: Delays,
    private readonly weights: Terms,
  ) {
    const count = model.operators.length;
    this.usage = new Usage(model);
    this.times = termsFor(model);
    this.hasFlows = model.flows.length > 0;
    this.configOf = new Int32Array(count);
    this.settled = new Int32Array(count);
    this.deviceOf = new Int32Array(count);
    this.moved = new Int32Array(count);
    this.nextOn = new Int32Array(count);
    this.firstOn = new Int32Array(model.devices.length);
  }

  reset(choices: Choices): void {
    const { configOf, usage, weights, tables } = this;
    this.firstOn.fill(-1);
    usage.clear();
    choices.forEach((choice, o) => {
      const config = (configOf[o] = this.settled[o] = tables.configsAt[o]! + choice);
      this.deviceOf[o] = tables.devices[config]!;
      this.link(o);
      this.stageLoad(config, 1);
    });
    for (const arc of this.model.flows) this.stageTraffic(arc, configOf, 1);
    usage.keep();
    const times = this.measure();
    this.cost = dot(weights.operators, times.operators) + dot(weights.arcs, times.arcs);
    this.pendingCost = 0;
    this.linkFines = usage.linkFines();
  }

  /** The cost of each operator and the delay of each edge. The result is valid until the next call. */
  measure(): Terms {
    const { configOf, deviceOf, times } = this;
    const { costs, sizes, edgesAt, outputsAt, arcs, neighbours } = this.tables;
    for (let o = 0; o < configOf.length; o++) {
      times.operators[o] = costs[configOf[o]!]!;
      for (let e = outputsAt[o]!; e < edgesAt[o + 1]!; e++) {
        const arc = arcs[e]!;
        times.arcs[arc] = this.delays.between(
          arc,
          sizes[configOf[o]!]!,
          deviceOf[o]!,
          deviceOf[neighbours[e]!]!,
        );
      }
    }
    return times;
  }

  /** What one more move would add to the weighted cost. */
  costOfMove(operator: number, to: number): number {
    const { configOf, deviceOf, delays, weights } = this;
    const { costs, devices, sizes, edgesAt, outputsAt, arcs, neighbours } = this.tables;
    const from = configOf[operator]!;
    let cost = weights.operators[operator]! * (costs[to]! - costs[from]!);
    for (let e = edgesAt[operator]!; e < edgesAt[operator + 1]!; e++) {
      const arc = arcs[e]!;
      const neighbour = neighbours[e]!;
      const isInput = e < outputsAt[operator]!;
      const sender = configOf[neighbour]!;
      const before = delays.between(
        arc,
        sizes[isInput ? sender : from]!,
        deviceOf[neighbour]!,
        devices[from]!,
      );
      const after = delays.between(arc, sizes[isInput ? sender : to]!, deviceOf[neighbour]!, devices[to]!);
      cost += weights.arcs[arc]! * (after - before);
    }
    return cost;
  }

  /** The most that moving an operator could save in fines. */
  finesOn(operator: number): number {
    const count = this.tables.resourceCount;
    const at = this.deviceOf[operator]! * count;
    return this.linkFines + this.usage.finesBetween(at, at + count);
  }

  /** Whether the pending moves leave a device over its capacity. */
  isOverloaded(device: number): boolean {
    const count = this.tables.resourceCount;
    for (let at = device * count; at < (device + 1) * count; at++) if (this.usage.isExceeded(at)) return true;
    return false;
  }

  /** Adds a move to the pending change, unless the operator is moving already. */
  move(operator: number, to: number): void {
    const from = this.configOf[operator]!;
    if (to === from || from !== this.settled[operator]) return;
    this.pendingCost += this.costOfMove(operator, to);
    this.moved[this.movedCount++] = operator;
    this.configOf[operator] = to;
    this.deviceOf[operator] = this.tables.devices[to]!;
    this.stageLoad(from, -1);
    this.stageLoad(to, 1);
  }

  /** Keeps the pending change if its price is at most `allowed`, and otherwise drops it. */
  settle(allowed: number): boolean {
    const spare = allowed - this.pendingCost;
    // Walking routes is slow, so it waits until the change is known to stand a chance.
    const isKept =
      this.usage.stagedFine() - this.linkFines <= spare && (!this.hasFlows || this.fineWithLinks() <= spare);
    if (isKept) this.keep();
    else this.drop();
    this.movedCount = 0;
    this.pendingCost = 0;
    return isKept;
  }

  private fineWithLinks(): number {
    const { configOf, settled } = this;
    const { edgesAt, arcs, neighbours } = this.tables;
    for (let m = 0; m < this.movedCount; m++) {
      const operator = this.moved[m]!;
      for (let e = edgesAt[operator]!; e < edgesAt[operator + 1]!; e++) {
        // An edge between two moving operators is rerouted once, with the later one.
        const neighbour = neighbours[e]!;
        if (neighbour > operator && configOf[neighbour] !== settled[neighbour]) continue;
        this.stageTraffic(this.model.arcs[arcs[e]!]!, settled, -1);
        this.stageTraffic(this.model.arcs[arcs[e]!]!, configOf, 1);
      }
    }
    return this.usage.stagedFine();
  }

  private keep(): void {
    for (let m = 0; m < this.movedCount; m++) {
      const operator = this.moved[m]!;
      this.unlink(operator);
      this.link(operator);
      this.settled[operator] = this.configOf[operator]!;
    }
    this.cost += this.pendingCost;
    this.usage.keep();
    if (this.hasFlows) this.linkFines = this.usage.linkFines();
  }

  private drop(): void {
    for (let m = 0; m < this.movedCount; m++) {
      const operator = this.moved[m]!;
      this.configOf[operator] = this.settled[operator]!;
      this.deviceOf[operator] = this.tables.devices[this.settled[operator]!]!;
    }
    this.usage.drop();
  }

  private link(operator: number): void {
    const device = this.deviceOf[operator]!;
    this.nextOn[operator] = this.firstOn[device]!;
    this.firstOn[device] = operator;
  }

  private unlink(operator: number): void {
    const { firstOn, nextOn } = this;
    const device = this.tables.devices[this.settled[operator]!]!;
    let before = firstOn[device]!;
    if (before === operator) return void (firstOn[device] = nextOn[operator]!);
    while (nextOn[before] !== operator) before = nextOn[before]!;
    nextOn[before] = nextOn[operator]!;
  }

  private stageLoad(config: number, sign: number): void {
    const { devices, loads, resourceCount } = this.tables;
    const at = devices[config]! * resourceCount;
    for (let r = 0; r < resourceCount; r++)
      this.usage.stage(at + r, sign * loads[config * resourceCount + r]!);
  }

  private stageTraffic({ from, to, routes, traffic }: Arc, configOf: Int32Array, sign: number): void {
    const { devices, sizes } = this.tables;
    const sender = configOf[from.index]!;
    const size = sizes[sender]!;
    if (traffic[size] === 0) return;
    for (const link of routes[size]!.linksBetween(devices[sender]!, devices[configOf[to.index]!]!)) {
      this.usage.stage(this.usage.linksAt + link, sign * traffic[size]!);
    }
  }
}

const dot = (a: Float64Array, b: Float64Array): number => a.reduce((sum, x, at) => sum + x * b[at]!, 0);
