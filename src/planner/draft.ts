import { delay, type Arc, type Config, type Model, type Vertex } from './model.js';
import type { Aggregate } from './problem.js';

/** By operator: the index of its configuration, or `UNPLACED`. */
export type Choices = Int32Array;
export const UNPLACED = -1;

/** Loads that add up to a capacity exactly must fit it, whatever rounding does to their sum. */
export const withSlack = (capacity: number): number => capacity * (1 + 1e-9) + 1e-12;

/** A partial or complete plan that can be changed in place. It tracks the load on each device. */
export class Draft {
  readonly choices: Choices;
  /** Laid out like `Model.capacity`. */
  readonly used: Float64Array;
  /** By device: how many operators it runs. */
  readonly operatorsOn: Int32Array;
  /** By operator: when its output is ready (the paper's `R`), as last computed by `arrive` or `cost`. */
  readonly arrivals: Float64Array;
  placedCount = 0;
  deviceCount = 0;
  private readonly room: Float64Array;

  constructor(
    readonly model: Model,
    readonly aggregate: Aggregate,
  ) {
    this.choices = new Int32Array(model.operators.length).fill(UNPLACED);
    this.arrivals = new Float64Array(model.operators.length);
    this.used = new Float64Array(model.capacity.length);
    this.operatorsOn = new Int32Array(model.devices.length);
    this.room = model.capacity.map(withSlack);
  }

  get isComplete(): boolean {
    return this.placedCount === this.choices.length;
  }

  isPlaced(operator: Vertex): boolean {
    return this.choices[operator.index] !== UNPLACED;
  }

  /** Whether the operator is unplaced and all its predecessors are placed. */
  isReady(operator: Vertex): boolean {
    return !this.isPlaced(operator) && operator.inputs.every(({ from }) => this.isPlaced(from));
  }

  configOf(operator: Vertex): Config {
    return operator.configs[this.choices[operator.index]!]!;
  }

  deviceOf(operator: Vertex): number {
    return this.configOf(operator).device;
  }

  /** Places, moves or (with `UNPLACED`) removes an operator, whether or not it fits. */
  set(operator: Vertex, choice: number): void {
    if (this.choices[operator.index] === choice) return;
    if (this.isPlaced(operator)) this.addLoad(this.configOf(operator), -1);
    this.choices[operator.index] = choice;
    if (choice !== UNPLACED) this.addLoad(this.configOf(operator), 1);
  }

  setAll(choices: Choices): this {
    for (const operator of this.model.operators) this.set(operator, choices[operator.index]!);
    return this;
  }

  /** What is left of one entry of `Model.capacity`. */
  roomAt(at: number): number {
    return this.room[at]! - this.used[at]!;
  }

  /** Whether there is room to add `config`, and with it `beside` on the same device. */
  fits({ device, load }: Config, beside?: Config): boolean {
    for (let r = 0, at = device * load.length; r < load.length; r++, at++) {
      if (this.used[at]! + load[r]! + (beside ? beside.load[r]! : 0) > this.room[at]!) return false;
    }
    return true;
  }

  /** The `R` that `operator` would have as `config`, given the arrivals of its predecessors. */
  arrivalAs(operator: Vertex, config: Config): number {
    let latest = 0;
    for (const arc of operator.inputs) {
      const { size, device } = this.configOf(arc.from);
      const input = this.arrivals[arc.from.index]! + delay(arc, size, device, config.device);
      latest = this.combine(latest, input, arc.weight);
    }
    return config.cost + latest;
  }

  arrive(operator: Vertex): number {
    return (this.arrivals[operator.index] = this.arrivalAs(operator, this.configOf(operator)));
  }

  delayOn(arc: Arc): number {
    return delay(arc, this.configOf(arc.from).size, this.deviceOf(arc.from), this.deviceOf(arc.to));
  }

  /** The cost of a complete plan. */
  cost(): number {
    for (const operator of this.model.operators) this.arrive(operator);
    return this.costOfArrivals();
  }

  costOfArrivals(): number {
    let cost = 0;
    for (const { index, weight } of this.model.operators)
      cost = this.combine(cost, this.arrivals[index]!, weight);
    return cost;
  }

  /** By link: the bytes per unit of time between the placed operators. */
  traffic(): Map<number, number> {
    const traffic = new Map<number, number>();
    for (const arc of this.model.flows) {
      if (!this.isPlaced(arc.from) || !this.isPlaced(arc.to)) continue;
      const { size, device } = this.configOf(arc.from);
      for (const link of arc.routes[size]!.linksBetween(device, this.deviceOf(arc.to))) {
        traffic.set(link, (traffic.get(link) ?? 0) + arc.traffic[size]!);
      }
    }
    return traffic;
  }

  /** How far devices and links are over their limits, as a sum of shares of their use. 0 if all fits. */
  overload(): number {
    const { used, room, model } = this;
    let total = 0;
    for (let at = 0; at < used.length; at++) total += shareOver(used[at]!, room[at]!);
    if (model.flows.length === 0) return total;
    for (const [link, bytes] of this.traffic()) {
      total += shareOver(bytes, withSlack(model.network.links[link]!.bandwidth));
    }
    return total;
  }

  private combine(total: number, time: number, weight: number): number {
    return this.aggregate === 'sum' ? total + weight * time : Math.max(total, time);
  }

  private addLoad({ device, load }: Config, sign: 1 | -1): void {
    const before = this.operatorsOn[device]!;
    const after = (this.operatorsOn[device] = before + sign);
    if (before === 0 || after === 0) this.deviceCount += sign;
    this.placedCount += sign;
    for (let r = 0, at = device * load.length; r < load.length; r++, at++) {
      // An emptied device is set to exactly zero, so that rounding cannot build up.
      this.used[at] = after === 0 ? 0 : this.used[at]! + sign * load[r]!;
    }
  }
}

const shareOver = (used: number, limit: number): number => (used > limit ? 1 - limit / used : 0);
