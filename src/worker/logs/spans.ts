/** A set of log positions, as runs that are added in order. */
export class Spans {
  private spans: [from: number, to: number][] = [];

  add(from: number, to: number): void {
    if (from >= to) return;
    const last = this.spans.at(-1);
    if (last?.[1] === from) last[1] = to;
    else this.spans.push([from, to]);
  }

  forgetBefore(position: number): void {
    this.spans = this.within(position, Infinity);
  }

  /** Removes those from `position` on, and gives their number. */
  takeFrom(position: number): number {
    const count = this.within(position, Infinity).reduce((sum, [from, to]) => sum + to - from, 0);
    this.spans = this.within(0, position);
    return count;
  }

  private within(start: number, end: number): [number, number][] {
    return this.spans
      .map(([from, to]): [number, number] => [Math.max(from, start), Math.min(to, end)])
      .filter(([from, to]) => from < to);
  }
}
