/** The last few values of a noisy measurement. */
export class RecentSamples {
  private readonly values: number[] = [];

  constructor(private readonly size: number) {}

  get count(): number {
    return this.values.length;
  }

  get latest(): number | undefined {
    return this.values.at(-1);
  }

  get min(): number {
    return Math.min(...this.values);
  }

  get spread(): number {
    return this.count > 0 ? Math.max(...this.values) - this.min : 0;
  }

  add(value: number): void {
    if (this.values.push(value) > this.size) this.values.shift();
  }
}
