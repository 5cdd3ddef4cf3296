import { withSlack } from '../draft.js';
import type { Model } from '../model.js';

/**
 * What a plan uses of each limit, and a fine for going over it. The limits are the devices' resources, laid
 * out like `Model.capacity`, and then the links' bandwidths. A change is staged, and then kept or dropped.
 */
export class Usage {
  /** The index of the first link. */
  readonly linksAt: number;
  /** How many limits are exceeded. */
  exceeded = 0;
  private readonly limits: Float64Array;
  /** Use minus limit, which is negative where there is room. */
  private readonly excess: Float64Array;
  /** For each unit of excess. */
  private readonly fines: Float64Array;
  /** The amount that a typical operator or edge uses. */
  private readonly units: Float64Array;
  private readonly staged: Float64Array;
  private readonly isStaged: Uint8Array;
  private readonly touched: Int32Array;
  private touchedCount = 0;

  constructor({ capacity, resources, operators, network, flows }: Model) {
    const links = flows.length > 0 ? network.links : [];
    const count = capacity.length + links.length;
    this.linksAt = capacity.length;
    this.limits = Float64Array.from([...capacity, ...links.map(({ bandwidth }) => bandwidth)], withSlack);
    const loads = resources.map((_, r) =>
      typical(operators.map(({ configs }) => configs.reduce((max, { load }) => Math.max(max, load[r]!), 0))),
    );
    const traffic = typical(flows.flatMap((arc) => arc.traffic));
    this.units = this.limits.map((_, at) => (at < capacity.length ? loads[at % loads.length]! : traffic));
    this.excess = new Float64Array(count);
    this.fines = new Float64Array(count);
    this.staged = new Float64Array(count);
    this.isStaged = new Uint8Array(count);
    this.touched = new Int32Array(count);
  }

  clear(): void {
    for (let at = 0; at < this.limits.length; at++) this.excess[at] = -this.limits[at]!;
    this.exceeded = 0;
  }

  stage(at: number, amount: number): void {
    this.staged[at]! += amount;
    if (this.isStaged[at] === 1) return;
    this.isStaged[at] = 1;
    this.touched[this.touchedCount++] = at;
  }

  /** With the staged change. */
  isExceeded(at: number): boolean {
    return this.excess[at]! + this.staged[at]! > 0;
  }

  /** What the staged change adds to the fines. */
  stagedFine(): number {
    let total = 0;
    for (let i = 0; i < this.touchedCount; i++) {
      const at = this.touched[i]!;
      const before = this.excess[at]!;
      const after = before + this.staged[at]!;
      total += this.fines[at]! * ((after > 0 ? after : 0) - (before > 0 ? before : 0));
    }
    return total;
  }

  /** Without the staged change. */
  finesBetween(start: number, end: number): number {
    let total = 0;
    for (let at = start; at < end; at++) total += this.fines[at]! * Math.max(0, this.excess[at]!);
    return total;
  }

  linkFines(): number {
    return this.finesBetween(this.linksAt, this.limits.length);
  }

  keep(): void {
    for (let i = 0; i < this.touchedCount; i++) {
      const at = this.touched[i]!;
      if (this.excess[at]! > 0) this.exceeded--;
      if ((this.excess[at]! += this.staged[at]!) > 0) this.exceeded++;
    }
    this.drop();
  }

  drop(): void {
    while (this.touchedCount > 0) {
      const at = this.touched[--this.touchedCount]!;
      this.staged[at] = this.isStaged[at] = 0;
    }
  }

  /**
   * Multiplies the fine of each exceeded limit by `rise`, and of each other by `fall`. The fine for a
   * typical amount is at least `least`.
   */
  adjustFines(rise: number, fall: number, least: number): void {
    const { fines, excess, units } = this;
    for (let at = 0; at < fines.length; at++) {
      const fine = fines[at]! * units[at]! * (excess[at]! > 0 ? rise : fall);
      fines[at] = Math.max(least, fine) / units[at]!;
    }
  }
}

/** The mean of the amounts that are not 0. */
function typical(amounts: number[]): number {
  const positive = amounts.filter((amount) => amount > 0);
  return positive.reduce((sum, amount) => sum + amount / positive.length, 0) || 1;
}
