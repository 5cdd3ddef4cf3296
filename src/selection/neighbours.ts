// How much CPU other programs take, and how much the node may use whatever they take.
//
// A steady neighbour is followed closely, and the node makes way for it. That is futile for one that comes and goes,
// or that takes whatever is free: each switch would soon be undone. Beside those, the node keeps its fair share.
import { sum } from '../platform/collections.js';
import type { ResourceSample } from './observation.js';

/** A fair scheduler gives a process about this share of the cores, however busy one other program keeps them. */
export const FAIR_SHARE = 0.5;
/** With this share of the cores in use, other programs may want more than they get. */
export const SATURATED = 0.95;
const SMOOTHING_MS = 500;
const HISTORY_MS = 60_000;
/** Load is erratic if it has fallen by this share of the cores, and risen by as much again. */
const SWING = 0.15;
/** A share that the node failed to get returns to the fair one with these time constants. */
const SHORTFALL_MEMORY_MS = { saturated: 600_000, otherwise: 30_000 };

/** The deepest fall that was followed by a rise at least as large. */
function deepestDip(values: readonly number[]): number {
  let [peak, deepest] = [-Infinity, 0];
  const peaksBefore = values.map((value) => (peak = Math.max(peak, value)));
  peak = -Infinity;
  for (let index = values.length - 1; index >= 0; index--) {
    peak = Math.max(peak, values[index]!);
    deepest = Math.max(deepest, Math.min(peak, peaksBefore[index]!) - values[index]!);
  }
  return deepest;
}

export class Neighbours {
  /** What to plan for: their present load or, if that is erratic, its mean. */
  cores = 0;
  /** The standard deviation of an erratic load, in cores. A switch leaves this much more room. */
  margin = 0;
  private readonly recent = { own: 0, others: 0 };
  private history: { at: number; cores: number }[] = [];
  private limit = 1;
  private shortfall = 0;
  private noRoomAt = -Infinity;

  /** The cores that the node can count on. */
  get share(): number {
    return FAIR_SHARE * this.limit - this.shortfall;
  }

  observe(now: number, ms: number, cpu: ResourceSample['cpu'], hasBacklog: boolean): void {
    const { recent } = this;
    const weight = 1 - Math.exp(-ms / SMOOTHING_MS);
    recent.own += (cpu.own - recent.own) * weight;
    recent.others += (cpu.others - recent.others) * weight;
    this.limit = cpu.limit;
    this.shortfall *= Math.exp(-ms / SHORTFALL_MEMORY_MS[this.isSaturated ? 'saturated' : 'otherwise']);
    if (hasBacklog && this.isSaturated)
      this.shortfall = Math.max(this.shortfall, FAIR_SHARE * cpu.limit - recent.own);

    this.history = this.history.filter(({ at }) => now - at < HISTORY_MS);
    this.history.push({ at: now, cores: recent.others });
    const loads = this.history.map(({ cores }) => cores);
    [this.cores, this.margin] = [recent.others, 0];
    if (deepestDip(loads) < SWING * cpu.limit) return;
    const mean = sum(loads, (cores) => cores) / loads.length;
    this.cores = hasBacklog ? Math.max(mean, recent.others) : mean;
    this.margin = Math.sqrt(sum(loads, (cores) => (cores - mean) ** 2) / loads.length);
  }

  /** Records that they leave no room for any choice. */
  onNoRoom(now: number): void {
    this.noRoomAt = now;
  }

  /** Whether giving up the fair share could keep the cores under their threshold. */
  areWorthYieldingTo(now: number): boolean {
    return this.margin === 0 && !this.isSaturated && now - this.noRoomAt >= HISTORY_MS;
  }

  private get isSaturated(): boolean {
    return this.recent.own + this.recent.others > SATURATED * this.limit;
  }
}
