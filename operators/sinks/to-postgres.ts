import { connectPostgres, declarePart, Rejection, RetryLater, z } from 'freshet';
import type { Delivery, OptionsOf, PostgresDatabase, SinkContext, SinkSpec } from 'freshet';
import { isRecord, mapping, orRejected, type Mapping } from './mapping.js';
import { BatchStore, type Entry } from './postgres-conflicts.js';
import { isOfThePresent, lacksPartition } from './postgres-partitions.js';
import { columnsOf, describeTable, type SqlRow, type TableShape } from './postgres-table.js';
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
    onConflict: z
      .enum(['auto', 'update', 'ignore'])
      .default('auto')
      .describe(
        'For a row whose key is stored with other values. `auto` updates on a higher `revision` or under `freshet replay`, and otherwise rejects it',
      ),
    unknownColumn: z
      .enum(['auto', 'wait', 'reject'])
      .default('auto')
      .describe(
        'For a row with a column that the table lacks. `auto` waits for the column, unless other rows can be stored meanwhile',
      ),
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
      const made = orRejected('row() failed', () =>
        row(delivery.value, { ...delivery, now: delivery.arrival }),
      );
      if (isRecord(made) && Object.values(made).some((value) => value !== undefined)) return made;
      throw new Rejection('a row must be an object with a value for at least one column');
    };

    return {
      maxBatch: 2_000,
      async open(ctx) {
        if (ctx.simulated)
          return simulatedWriter(ctx, 'PostgreSQL', (each) => ({ id: each.id, row: rowOf(each) }));
        const database = await connectPostgres(o.url && (await readSetting(o.url)));
        const entryOf = (delivery: Delivery<T>): Entry => {
          const { value, id, mayRepeat } = delivery;
          const made = rowOf(delivery);
          const replaced = replacedBy(value).map((old) => rowOf({ ...delivery, value: old }));
          return { row: made, id, mayRepeat, replaced, revision: revisionOf(made) ?? revisionOf(value) };
        };
        const inserter = new Inserter(database, o, ctx);
        return {
          write: async (batch, signal) => inserter.insert(batch.map(entryOf), batch[0]?.now ?? 0, signal),
          close: () => database.close(),
        };
      },
    };
  });
}

function revisionOf(value: unknown): number | undefined {
  return isRecord(value) && Number.isInteger(value.revision) ? (value.revision as number) : undefined;
}

/** A merged session under the bounds of each result that it replaces, from which `row` gives their keys. */
function replacedBy<T>(value: T): T[] {
  if (!isRecord(value) || !revisionOf(value) || !Array.isArray(value.replaces)) return [];
  return value.replaces.filter(isRecord).map(({ start, end }) => ({ ...value, start, end }));
}

/** What a window says about its own result. A table need have no column for these. */
const BOOKKEEPING = ['revision', 'replaces'];

function withoutBookkeeping(entry: Entry, { columns }: TableShape): Entry {
  if (entry.revision === undefined) return entry;
  const kept = Object.entries(entry.row).filter(([name]) => columns.has(name) || !BOOKKEEPING.includes(name));
  return { ...entry, row: Object.fromEntries(kept) };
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
  async insert(given: Entry[], now: number, signal: AbortSignal): Promise<void> {
    const shape = (this.shape ??= await describeTable(this.database, this.options.table, signal));
    const entries = this.options.row ? given : given.map((entry) => withoutBookkeeping(entry, shape));
    const rows = entries.map(({ row }) => row);
    const columns = columnsOf(rows);
    const unknown = columns.find((column) => !shape.columns.has(column));
    if (unknown !== undefined) {
      // It may have been added since the table was described.
      this.shape = await describeTable(this.database, this.options.table, signal);
      if (this.shape.columns.has(unknown)) return this.insert(given, now, signal);
      throw this.lackOf(unknown, shape);
    }
    this.warnIfRepeatsGetIn(shape, columns);
    try {
      const { onConflict } = this.options;
      const policy = onConflict === 'auto' && this.ctx.replaying ? 'update' : onConflict;
      await new BatchStore(this.database, shape, policy, signal).store(entries);
    } catch (error) {
      // The table may have been altered or replaced.
      if (rows.length === 1 || !(error instanceof Rejection)) this.shape = undefined;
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
      throw new RetryLater(
        `the table ${shape.name} has no partition for a row: create it, or set missingPartition: 'reject'`,
        0,
      );
    }
  }

  private lackOf(column: string, { name }: TableShape): Error {
    const problem = `the table ${name} has no column "${column}"`;
    if (this.options.unknownColumn === 'reject') return new Rejection(problem);
    const advice = `${problem}: add it, correct row(), or set unknownColumn: 'reject'`;
    return this.options.unknownColumn === 'wait' ? new RetryLater(advice, 0) : new Error(advice);
  }

  /** A serial primary key is unique, but gives a repeat a new number. */
  private warnIfRepeatsGetIn({ name, keys }: TableShape, columns: string[]): void {
    if (this.warned || keys.some((key) => key.columns.every((column) => columns.includes(column)))) return;
    this.warned = true;
    this.ctx.warn(
      `the table ${name} has no unique key among the columns written (${columns.join(', ')}), so recovery ` +
        'after a crash can store a row twice: add a unique index on those that identify a row',
    );
  }
}
