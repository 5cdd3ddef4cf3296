import { escapeIdentifier } from 'pg';
import type { PostgresDatabase } from '../postgres.js';
import { ensureTable } from '../postgres-schema.js';
import {
  FORMAT,
  keyOf,
  recordOf,
  type TableEntry,
  type TableRange,
  type TableRow,
  type TableStore,
} from './table-store.js';

const NEWEST_FIRST = {
  time: 'time_ms DESC, id_key DESC',
  logged: 'logged_ms DESC, time_ms DESC, id_key DESC',
};

/** A table that Freshet creates on first use. The table's SQL comment names its format. */
export class PostgresTable<Row extends TableRow> implements TableStore<Row> {
  private readonly table: string;
  private prepared: Promise<void> | undefined;

  constructor(
    private readonly database: PostgresDatabase,
    name: string,
  ) {
    this.table = escapeIdentifier(name);
  }

  async insert(entries: readonly TableEntry<Row>[], signal?: AbortSignal): Promise<void> {
    const records = entries.map(recordOf);
    // One array for each column, so that no batch reaches the limit on parameters.
    const columns = (['time', 'idKey', 'sensorKey', 'logged', 'json'] as const).map((field) =>
      records.map((record) => record[field]),
    );
    await this.query(
      `INSERT INTO ${this.table} (time_ms, id_key, sensor_key, logged_ms, data)
       SELECT * FROM unnest($1::float8[], $2::uuid[], $3::uuid[], $4::float8[], $5::json[])
       ON CONFLICT DO NOTHING`,
      columns,
      signal,
    );
  }

  async lookup(sensor: string, time: number | undefined, signal?: AbortSignal): Promise<Row | undefined> {
    const [row] = await this.query(
      `SELECT data FROM ${this.table} WHERE sensor_key = $1 AND time_ms BETWEEN $2 AND $3
       ORDER BY ${NEWEST_FIRST.time} LIMIT 1`,
      [keyOf(sensor), time ?? -Infinity, time ?? Infinity],
      signal,
    );
    return row;
  }

  async range({ from, to, by, limit }: TableRange, signal?: AbortSignal): Promise<Row[]> {
    const column = by === 'time' ? 'time_ms' : 'logged_ms';
    const rows = await this.query(
      `SELECT data FROM ${this.table} WHERE ${column} >= $1 AND ${column} < $2
       ORDER BY ${NEWEST_FIRST[by]} LIMIT $3`,
      [from, to, limit],
      signal,
    );
    return rows.reverse();
  }

  async expire(loggedBefore: number, limit: number, signal?: AbortSignal): Promise<void> {
    await this.query(
      `DELETE FROM ${this.table} WHERE (time_ms, id_key) IN
       (SELECT time_ms, id_key FROM ${this.table} WHERE logged_ms < $1 ORDER BY logged_ms LIMIT $2)`,
      [loggedBefore, limit],
      signal,
    );
  }

  close(): Promise<void> {
    return this.database.close();
  }

  private async query(text: string, values: unknown[], signal: AbortSignal | undefined): Promise<Row[]> {
    try {
      await (this.prepared ??= this.prepare(signal));
      return (await this.database.run<{ data: Row }>([{ text, values }], signal)).map(({ data }) => data);
    } catch (error) {
      // The table may have been dropped, or the server replaced.
      this.prepared = undefined;
      throw error;
    }
  }

  private prepare(signal: AbortSignal | undefined): Promise<void> {
    const { table: name } = this;
    // `json` keeps what `jsonb` would not: the order of the fields, and a NUL in a name.
    const definition = [
      `CREATE TABLE ${name} (
         time_ms float8, id_key uuid, sensor_key uuid NOT NULL, logged_ms float8 NOT NULL, data json NOT NULL,
         PRIMARY KEY (time_ms, id_key))`,
      `CREATE INDEX ON ${name} (logged_ms)`,
      `CREATE INDEX ON ${name} (sensor_key, time_ms)`,
    ];
    const remedy = 'choose another name, or use toPostgres for a table of your own';
    return ensureTable(this.database, { name, format: FORMAT, definition, remedy }, signal);
  }
}
