// A table of the user's own: what PostgreSQL says about it, and the statements that fill it.
import { Rejection, type PostgresDatabase, type SqlStatement } from 'freshet';
import { toJson } from './mapping.js';

/** The protocol counts a statement's parameters in 16 bits. */
const MAX_PARAMETERS = 65_535;

export type SqlRow = Record<string, unknown>;

export interface TableShape {
  /** Quoted for SQL. */
  name: string;
  /** Each column's type, by the column's name. */
  types: Map<string, string>;
  /** For each unique index, the columns that a row must give for a repeat to collide. */
  keys: string[][];
}

const DESCRIBE = `
  SELECT c.oid::regclass::text AS name,
    (SELECT json_agg(json_build_array(a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype))
     FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
     WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS types,
    (SELECT json_agg(ARRAY(
       SELECT a.attname FROM pg_attribute a
       WHERE a.attrelid = c.oid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1]) AND a.attgenerated = ''))
     FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique) AS keys
  FROM pg_class c WHERE c.oid = coalesce(to_regclass($1), to_regclass($2))`;

const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** `table` is taken as it is written, and failing that as `schema.table`. */
export async function describeTable(
  database: PostgresDatabase,
  table: string,
  signal: AbortSignal,
): Promise<TableShape> {
  const dot = table.indexOf('.');
  const qualified =
    dot > 0 && dot < table.length - 1 ? `${quote(table.slice(0, dot))}.${quote(table.slice(dot + 1))}` : null;
  const [found] = await database.run<{
    name: string;
    types: [string, string][] | null;
    keys: string[][] | null;
  }>([{ text: DESCRIBE, values: [quote(table), qualified] }], signal);
  if (!found)
    throw new Error(`PostgreSQL has no table ${quote(table)}: create it, or check the name and its case`);
  return { name: found.name, types: new Map(found.types), keys: found.keys ?? [] };
}

/** The columns to which any of the rows gives a value. */
export function columnsOf(rows: readonly SqlRow[]): string[] {
  return [...new Set(rows.flatMap((row) => Object.keys(row).filter((column) => row[column] !== undefined)))];
}

export function insertStatements(
  shape: TableShape,
  columns: readonly string[],
  rows: readonly SqlRow[],
): SqlStatement[] {
  const rowsEach = Math.floor(MAX_PARAMETERS / columns.length);
  const statements: SqlStatement[] = [];
  for (let start = 0; start < rows.length; start += rowsEach) {
    const values: unknown[] = [];
    const place = (row: SqlRow, column: string): string =>
      Object.hasOwn(row, column) && row[column] !== undefined
        ? `$${values.push(parameterOf(row[column], column, shape.types.get(column) ?? ''))}`
        : 'DEFAULT';
    const tuples = rows
      .slice(start, start + rowsEach)
      .map((row) => `(${columns.map((column) => place(row, column)).join()})`);
    const text = `INSERT INTO ${shape.name} (${columns.map(quote).join()}) VALUES ${tuples.join()} ON CONFLICT DO NOTHING`;
    statements.push({ text, values });
  }
  return statements;
}

function parameterOf(value: unknown, column: string, type: string): unknown {
  if (value === null) return null;
  if (type === 'json' || type === 'jsonb') return toJson(value);
  const isTime = type.startsWith('timestamp ') || type === 'date';
  if (value instanceof Date || (isTime && typeof value === 'number'))
    return timestampOf(Number(value), column);
  if (typeof value !== 'object' || value instanceof Uint8Array) return value;
  if (!Array.isArray(value) && !ArrayBuffer.isView(value)) return toJson(value);
  // Anything that the client could not write would otherwise look like a fault of the connection.
  return Array.from(value as unknown[], (item) => parameterOf(item, column, type.replace('[]', '')));
}

/** In UTC, so that the node's time zone does not matter, and to the microsecond. */
function timestampOf(ms: number, column: string): string {
  const date = new Date(Math.floor(ms));
  const year = date.getUTCFullYear();
  if (!(year >= 1 && year <= 9999))
    throw new Rejection(`"${column}" must be a time in milliseconds, not ${ms}`);
  const micros = Math.min(999, Math.round((ms - Math.floor(ms)) * 1000));
  return date.toISOString().replace('Z', `${String(micros).padStart(3, '0')}Z`);
}
