import { connectPostgres, declarePart, Rejection, z } from 'freshet';
import type { Delivery, OptionsOf, PostgresDatabase, SinkContext, SinkSpec } from 'freshet';
import { isRecord, mapping, orRejected, type Mapping } from './mapping.js';
import { isOfThePresent, lacksPartition } from './postgres-partitions.js';
import {
  columnsOf,
  describeTable,
  insertStatements,
  type SqlRow,
  type TableShape,
} from './postgres-table.js';
import { readSetting, setting } from './settings.js';
import { simulatedWriter } from './simulated.js';

export const declaration = declarePart({
  name: 'toPostgres',
  summary:
    'Inserts results into a PostgreSQL or TimescaleDB table of your own, whose unique key keeps repeats out.',
  options: z.strictObject({
    url: setting
      .optional()
      .describe(
        'A `postgres:` URL: text, `{ env: NAME }` or `{ file: PATH }`. Default: `PGHOST`, `PGPASSWORD` and the like',
      ),
    table: z
      .string()
      .regex(/^\P{Cc}+$/u, 'must be printable text')
      .describe('An existing `table` or `schema.table`, in its exact case'),
    row: mapping
      .optional()
      .describe(
        "`(value, { id, now }) => ({ column: value })`. A number for a timestamp is in ms. Default: the result's own fields",
      ),
    unknownColumn: z
      .enum(['wait', 'reject'])
      .default('wait')
      .describe('For a row with a column that the table lacks: wait until it is added, or reject the row'),
    missingPartition: z
      .enum(['auto', 'wait', 'reject'])
      .default('auto')
      .describe(
        'For a row that no partition takes. `auto` waits if the partition is for a time within two days of its arrival, and otherwise rejects it',
      ),
  }),
});

type Options<T> = Omit<OptionsOf<typeof declaration>, 'row'> & { row?: Mapping<T, object> };

export function toPostgres<T>(options: Options<T>) {
  return declaration.sink(options, (o): SinkSpec<T> => {
    const { row = (value) => value as object } = options;
    const rowOf = (delivery: Delivery<T>): SqlRow => {
      const made = orRejected('row() failed', () => row(delivery.value, delivery));
      if (isRecord(made) && Object.values(made).some((value) => value !== undefined)) return made;
      throw new Rejection('a row must be an object with a value for at least one column');
    };

    return {
      maxBatch: 2_000,
      async open(ctx) {
        if (ctx.simulated)
          return simulatedWriter(ctx, 'PostgreSQL', (each) => ({ id: each.id, row: rowOf(each) }));
        const database = await connectPostgres(o.url && (await readSetting(o.url)));
        const inserter = new Inserter(database, o, ctx);
        return {
          write: async (batch, signal) => inserter.insert(batch.map(rowOf), batch[0]?.now ?? 0, signal),
          close: () => database.close(),
        };
      },
    };
  });
}

class Inserter {
  private shape: TableShape | undefined;
  private warned = false;

  constructor(
    private readonly database: PostgresDatabase,
    private readonly options: z.output<typeof declaration.options>,
    private readonly ctx: SinkContext,
  ) {}

  /** `now` is when the first row's input arrived. */
  async insert(rows: SqlRow[], now: number, signal: AbortSignal): Promise<void> {
    const columns = columnsOf(rows);
    const shape = await this.shapeWith(columns, signal);
    this.warnIfRepeatsGetIn(shape, columns);
    try {
      await this.database.run(insertStatements(shape, columns, rows), signal);
    } catch (error) {
      // The table may have been altered or replaced.
      this.shape = undefined;
      const { missingPartition } = this.options;
      if (!lacksPartition(error) || missingPartition === 'reject') throw error;
      // A rejected batch is halved, until the row at fault is alone.
      const waits =
        missingPartition === 'wait' ||
        (rows.length === 1 &&
          (await isOfThePresent(
            this.database,
            error.cause,
            { into: shape.name, row: rows[0]!, now },
            signal,
          )));
      if (!waits) throw error;
      throw new Error(
        `the table ${shape.name} has no partition for a row: create it, or set missingPartition: 'reject'`,
        { cause: error },
      );
    }
  }

  private async shapeWith(columns: string[], signal: AbortSignal): Promise<TableShape> {
    const lacking = ({ types }: TableShape) => columns.find((column) => !types.has(column));
    if (this.shape && lacking(this.shape) === undefined) return this.shape;

    const shape = (this.shape = await describeTable(this.database, this.options.table, signal));
    const unknown = lacking(shape);
    if (unknown === undefined) return shape;
    const problem = `the table ${shape.name} has no column "${unknown}"`;
    if (this.options.unknownColumn === 'reject') throw new Rejection(problem);
    throw new Error(`${problem}: add it, correct row(), or set unknownColumn: 'reject'`);
  }

  /** A serial primary key is unique, but gives a repeat a new number. */
  private warnIfRepeatsGetIn({ name, keys }: TableShape, columns: string[]): void {
    if (this.warned || keys.some((key) => key.every((column) => columns.includes(column)))) return;
    this.warned = true;
    this.ctx.warn(
      `the table ${name} has no unique key among the columns written (${columns.join(', ')}), so a replay ` +
        'after a crash can store a row twice: add a unique index on those that identify a row',
    );
  }
}
