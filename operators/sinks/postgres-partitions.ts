// Handles a row for which a partitioned table has no partition. If the row's time is near the present, the partition
// is probably about to be created, so the write is retried. For a time such as 1970, it never will be.
import { Rejection, type PostgresDatabase } from 'freshet';
import type { SqlRow } from './postgres-table.js';

/** Wide enough for a key that is a date in any zone. */
const PRESENT_MS = 2 * 86_400_000;

const KEY_COLUMNS = `
  SELECT a.attname AS name, a.atttypid::regtype::text AS type
  FROM pg_partitioned_table p JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = ANY (p.partattrs)
  WHERE p.partrelid = to_regclass(coalesce(quote_ident($1) || '.' || quote_ident($2), $3))`;

interface ServerError {
  routine?: string;
  /** The level that lacks the partition. Servers before version 13 do not say. */
  schema?: string;
  table?: string;
}

/** This error shares its SQLSTATE with every failed check, and its message is localised, so neither identifies it. */
export function lacksPartition(error: unknown): error is Rejection & { cause: ServerError } {
  return (
    error instanceof Rejection && (error.cause as ServerError | undefined)?.routine === 'ExecFindPartition'
  );
}

/** Whether the row's partition is picked by a time that is near `now`. */
export async function isOfThePresent(
  database: PostgresDatabase,
  { schema, table }: ServerError,
  { into, row, now }: { into: string; row: SqlRow; now: number },
  signal: AbortSignal,
): Promise<boolean> {
  const values = [schema ?? null, table ?? null, into];
  const key = await database.run<{ name: string; type: string }>([{ text: KEY_COLUMNS, values }], signal);
  const isNear = (ms: number): boolean => Math.abs(ms - now) <= PRESENT_MS;
  return key.some(({ name, type }) => {
    const value = row[name];
    // A column of numbers may hold epoch time, in ms or s.
    if (!/^(?:timestamp|date)/.test(type)) return isNear(Number(value)) || isNear(1_000 * Number(value));
    // A time's default is the present.
    return value === undefined || isNear(typeof value === 'string' ? Date.parse(value) : Number(value));
  });
}
