// What the page has seen of one sink's results. The status holds only the last few, so this is a sample.

const MAX_SERIES = 24;
const MAX_POINTS = 600;
const MAX_FIELDS = 8;

export interface Point {
  /** When the page saw it. */
  time: number;
  value: number;
  sensor?: string;
}

export class Samples {
  readonly series = new Map<string, Point[]>();
  private previous: string[] = [];

  /** Adds the results in `latest` that the previous call did not have. */
  add(latest: unknown[], time: number): void {
    const texts = latest.map((result) => JSON.stringify(result));
    const fresh = latest.slice(overlapOf(this.previous, texts));
    this.previous = texts;
    for (const result of fresh.flat()) {
      const { sensor } = fieldsOf(result);
      for (const [name, value] of numbersIn(result)) {
        if (!this.series.has(name) && this.series.size === MAX_SERIES) continue;
        const point = { time, value, sensor: typeof sensor === 'string' ? sensor : undefined };
        // The run's clock can be set back, and a chart needs its times in order.
        const earlier = (this.series.get(name) ?? []).filter((each) => each.time <= time);
        this.series.set(name, [...earlier, point].slice(-MAX_POINTS));
      }
    }
  }
}

/** How many items end `before` and begin `after`. */
function overlapOf(before: string[], after: string[]): number {
  const start = before.findIndex((_, from) =>
    before.slice(from).every((text, index) => text === after[index]),
  );
  return start < 0 ? 0 : before.length - start;
}

/** The numbers worth charting: a reading's value, the size of bytes, or else any numeric fields. */
function numbersIn(result: unknown): [name: string, value: number][] {
  if (typeof result === 'number') return [['value', result]];
  const fields = fieldsOf(result);
  const { name, value, bytes } = fields;
  if (typeof value === 'number') return [[typeof name === 'string' ? name : 'value', value]];
  const length = typeof bytes === 'number' ? bytes : fieldsOf(bytes).bytes;
  if (typeof length === 'number') return [['bytes', length]];
  return Object.entries(fields)
    .filter((field): field is [string, number] => typeof field[1] === 'number')
    .filter(([key]) => !['id', 'time', 'start', 'end', 'from', 'to'].includes(key))
    .slice(0, MAX_FIELDS);
}

function fieldsOf(value: unknown): Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? { ...value } : {};
}
