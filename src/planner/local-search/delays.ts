import type { Model } from '../model.js';
import type { Routes } from '../network.js';
import { offsets } from './offsets.js';

/** At 8 bytes each, the table holds up to 32 MB. */
const MAX_ENTRIES = 4_000_000;

/** The model's `delay`, from one flat table. Rows are copied in on demand, since all pairs can be vast. */
export class Delays {
  private readonly routes: Routes[];
  /** At `sizesAt[arc] + size`: the index in `routes`, times the number of devices. */
  private readonly routesOf: Int32Array;
  private readonly sizesAt: Int32Array;
  private readonly hopCosts: Float64Array;
  /** At `routesOf[…] + device`: where its row starts in `times`, or -1. */
  private readonly rowAt: Int32Array;
  private readonly times: Float64Array;
  private readonly deviceCount: number;
  private filled = 0;

  constructor({ arcs, devices }: Model) {
    const all = arcs.flatMap(({ routes }) => routes);
    this.deviceCount = devices.length;
    this.routes = [...new Set(all)];
    const starts = new Map(this.routes.map((routes, index) => [routes, index * devices.length]));
    this.routesOf = Int32Array.from(all, (routes) => starts.get(routes)!);
    this.sizesAt = offsets(arcs.map(({ routes }) => routes.length));
    this.hopCosts = Float64Array.from(arcs, ({ hopCost }) => hopCost);
    this.rowAt = new Int32Array(this.routes.length * devices.length).fill(-1);
    this.times = new Float64Array(Math.min(MAX_ENTRIES, this.rowAt.length * devices.length));
  }

  /** The delay is the same both ways. It is found sooner if `near` is a device that was given before. */
  between(arc: number, size: number, near: number, far: number): number {
    return near === far ? 0 : this.hopCosts[arc]! + this.times[this.rowOf(arc, size, near) + far]!;
  }

  /** Adds to each `totals[i]` the weighted delay between `near` and `devices[first + i]`. */
  addTo(
    totals: Float64Array,
    weight: number,
    arc: number,
    size: number,
    near: number,
    devices: Int32Array,
    first: number,
  ): void {
    const { times } = this;
    const row = this.rowOf(arc, size, near);
    const hopCost = this.hopCosts[arc]!;
    for (let i = 0; i < totals.length; i++) {
      const far = devices[first + i]!;
      if (far !== near) totals[i]! += weight * (hopCost + times[row + far]!);
    }
  }

  private rowOf(arc: number, size: number, device: number): number {
    const key = this.routesOf[this.sizesAt[arc]! + size]! + device;
    if (this.rowAt[key]! < 0) this.load(key);
    return this.rowAt[key]!;
  }

  private load(key: number): void {
    const { deviceCount } = this;
    if (this.filled + deviceCount > this.times.length) {
      this.rowAt.fill(-1);
      this.filled = 0;
    }
    this.times.set(this.routes[Math.floor(key / deviceCount)]!.from(key % deviceCount), this.filled);
    this.rowAt[key] = this.filled;
    this.filled += deviceCount;
  }
}
