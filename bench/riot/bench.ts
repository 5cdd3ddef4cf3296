import type { Operator, Sink, SinkContext } from 'freshet';
import { testContext, testOperator } from 'freshet/testing';
import type { Cell } from '../support/table.js';

const HOUR_MS = 3_600_000;

interface Feeding<I> {
  keyBy?: (value: I) => string;
  /** Pushed once, before the timing. */
  first?: I[];
}

/** Times parts one at a time, each in its real task, and keeps a row for each implementation. */
export class OperatorBench {
  readonly rows: Cell[][] = [];

  constructor(
    private readonly storeDir: string,
    private readonly ms: number,
  ) {}

  /** Gives the results of one pass over `inputs`, for the next operator to take. */
  async operator<I, O>(
    task: string,
    operator: Operator<I, O>,
    inputs: I[],
    feeding: Feeding<I> = {},
  ): Promise<O[]> {
    let results: O[] | undefined;
    for (const implementation of Object.keys(operator.implementations)) {
      const context = { storeDir: this.storeDir };
      const harness = await testOperator(operator, { implementation, keyBy: feeding.keyBy, context });
      await harness.push(...(feeding.first ?? []), ...inputs);
      await harness.advance(HOUR_MS);
      results ??= harness.output;
      const rate = await this.rateOf(inputs.length, () => harness.push(...inputs));
      await harness.close();
      const [rejected] = harness.rejected;
      if (rejected) throw new Error(`${operator.name} rejected its input: ${rejected.reason}`);
      this.rows.push([task, operator.name, implementation, rate]);
    }
    return results!;
  }

  async sink<T>(task: string, sink: Sink<T>, inputs: T[]): Promise<void> {
    const context = testContext({ storeDir: this.storeDir });
    const writer = await sink.open(context as SinkContext);
    let id = 0;
    const write = (): Promise<void> =>
      writer.write(
        inputs.map((value) => ({ value, id: String(id++), key: '', now: 0, arrival: 0, mayRepeat: false })),
        context.signal,
      );
    await write();
    this.rows.push([task, sink.name, '', await this.rateOf(inputs.length, write)]);
    await writer.close?.();
  }

  private async rateOf(tuples: number, pass: () => Promise<void>): Promise<number | undefined> {
    if (tuples === 0) return undefined;
    const start = performance.now();
    let passes = 0;
    do await pass();
    while (++passes && performance.now() - start < this.ms);
    return (1_000 * tuples * passes) / (performance.now() - start);
  }
}
