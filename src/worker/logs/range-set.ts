/** A set of log positions, as half-open ranges that are added in ascending order. */
export class RangeSet {
  private ranges: [from: number, to: number][] = [];

  add(from: number, to: number): void {
    if (from >= to) return;
    const last = this.ranges.at(-1);
    if (last?.[1] === from) last[1] = to;
    else this.ranges.push([from, to]);
  }

  deleteBefore(position: number): void {
    this.ranges = this.within(position, Infinity);
  }

  /** Deletes the positions from `position` on, and returns how many there were. */
  takeFrom(position: number): number {
    const count = this.within(position, Infinity).reduce((sum, [from, to]) => sum + to - from, 0);
    this.ranges = this.within(0, position);
    return count;
  }

  private within(start: number, end: number): [number, number][] {
    return this.ranges
      .map(([from, to]): [number, number] => [Math.max(from, start), Math.min(to, end)])
      .filter(([from, to]) => from < to);
  }
}
