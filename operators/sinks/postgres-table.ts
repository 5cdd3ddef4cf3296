// A table of the user's own: what PostgreSQL says about it, and the statements that fill it.
import { isDeepStrictEqual } from 'node:util';
import { Rejection, type PostgresDatabase, type SqlStatement } from 'freshet';
import { toJson } from './mapping.js';

/** The protocol counts a statement's parameters in 16 bits. */
const MAX_PARAMETERS = 65_535;
/** 1973. A smaller number is not taken for a time. */
const FIRST_TIME_MS = 1e11;

export type SqlRow = Record<string, unknown>;

interface Column {
  /** Without its length or precision, and for a domain the type beneath. */
  type: string;
  /** A cast to this rounds a value as storing it does, and never cuts text short. */
  stored: string;
}

export interface TableShape {
  /** Quoted for SQL. */
  name: string;
  columns: Map<string, Column>;
  /** Each unique index's columns that a row can give. It is `exact` if equal values in those alone are a clash. */
  keys: { columns: string[]; exact: boolean }[];
  /** Which of its rows our role may read: under row-level security, only some. */
  visible: 'all' | 'some' | 'none';
}

const DESCRIBE = `
  SELECT c.oid::regclass::text AS name,
    CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN 'none'
      WHEN row_security_active(c.oid) THEN 'some' ELSE 'all' END AS visible,
    (SELECT json_agg(json_build_array(a.attname, json_build_object('type', base.type, 'stored',
       CASE WHEN t.typcategory IN ('S', 'V') THEN base.type ELSE format_type(a.atttypid, a.atttypmod) END)))
     FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid,
       format_type(coalesce(nullif(t.typbasetype, 0), t.oid), -1) AS base (type)
     WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
    (SELECT json_agg(json_build_object(
       'columns', k.names, 'exact', i.indpred IS NULL AND cardinality(k.names) = i.indnkeyatts))
     FROM pg_index i, LATERAL (SELECT ARRAY(
       SELECT a.attname FROM pg_attribute a
       WHERE a.attrelid = c.oid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1]) AND a.attgenerated = '') AS names) k
     WHERE i.indrelid = c.oid AND i.indisunique) AS keys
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
  const [found] = await database.run<
    Pick<TableShape, 'name' | 'visible'> & {
      columns: [string, Column][] | null;
      keys: TableShape['keys'] | null;
    }
  >([{ text: DESCRIBE, values: [quote(table), qualified] }], signal);
  if (!found)
    throw new Error(`PostgreSQL has no table ${quote(table)}: create it, or check the name and its case`);
  return { ...found, columns: new Map(found.columns), keys: found.keys ?? [] };
}

/** The columns to which any of the rows gives a value. */
export function columnsOf(rows: readonly SqlRow[]): string[] {
  return [...new Set(rows.flatMap((row) => Object.keys(row).filter((column) => row[column] !== undefined)))];
}

/** The keys by which a stored row can be found from these columns. */
export function keysAmong({ keys }: TableShape, columns: readonly string[]): string[][] {
  return keys
    .filter((key) => key.exact && key.columns.every((column) => columns.includes(column)))
    .map((key) => key.columns);
}

/** Splits rows so that a statement can take each part. */
export function chunksOf<T>(rows: readonly T[], columns: number): T[][] {
  const size = Math.floor(MAX_PARAMETERS / columns);
  return Array.from({ length: Math.ceil(rows.length / size) }, (_, i) =>
    rows.slice(i * size, (i + 1) * size),
  );
}

/** A plain INSERT, since a table with a deferrable key or a rule refuses `ON CONFLICT`. */
export function insertStatements(shape: TableShape, rows: readonly SqlRow[]): SqlStatement[] {
  const columns = columnsOf(rows);
  return chunksOf(rows, columns.length).map((chunk) => {
    const values: unknown[] = [];
    const place = (row: SqlRow, column: string): string =>
      Object.hasOwn(row, column) && row[column] !== undefined
        ? `$${values.push(parameterOf(row[column], column, shape.columns.get(column)!.type))}`
        : 'DEFAULT';
    const tuples = chunk.map((row) => `(${columns.map((column) => place(row, column)).join()})`);
    return {
      text: `INSERT INTO ${shape.name} (${columns.map(quote).join()}) VALUES ${tuples.join()}`,
      values,
    };
  });
}

/** Deletes the row that has `old`'s key, unless that is `row`'s key too. */
export function deleteStatements(shape: TableShape, old: SqlRow, row: SqlRow): SqlStatement[] {
  return keysAmong(shape, columnsOf([old])).flatMap((key) => {
    const keyOf = (of: SqlRow) =>
      key.map((column) => parameterOf(of[column], column, shape.columns.get(column)!.type));
    const holds = (offset: number): string =>
      key
        .map((column, i) => `${quote(column)} = $${offset + i + 1}::${shape.columns.get(column)!.stored}`)
        .join(' AND ');
    const values = [...keyOf(old), ...keyOf(row)];
    if (isDeepStrictEqual(keyOf(old), keyOf(row))) return [];
    return {
      text: `DELETE FROM ${shape.name} WHERE ${holds(0)} AND (${holds(key.length)}) IS NOT TRUE`,
      values,
    };
  });
}

/** A stored row, beside the given row number `n`. */
export interface Match {
  n: number;
  /** Tells one stored row from another. */
  identity: string;
  /** Whether it holds the given values. */
  same: boolean;
  revision: string | null;
}

/** Statements that compare rows with those stored. The rows give the same columns, and are few enough for one. */
export class Comparison {
  private readonly columns: string[];
  private readonly values: unknown[] = [];
  private readonly given: string;

  constructor(
    private readonly shape: TableShape,
    private readonly rows: readonly SqlRow[],
  ) {
    const columns = (this.columns = columnsOf(rows));
    const place = (row: SqlRow, column: string): string => {
      const { type } = shape.columns.get(column)!;
      return `$${this.values.push(parameterOf(row[column], column, type))}::${type}`;
    };
    const tuples = rows.map((row, n) => `(${n},${columns.map((column) => place(row, column)).join()})`);
    this.given = `(VALUES ${tuples.join()}) AS given (n,${columns.map((_, i) => `c${i}`).join()})`;
  }

  /** Finds the stored rows that share a key with a given row. */
  byKey(): SqlStatement {
    return this.select(this.sharesKey());
  }

  /** Finds stored rows that equal a given row. Used for views, and for keys with an expression or a condition. */
  byContent(): SqlStatement {
    const { shape, rows } = this;
    const mayBeIndexed = (column: string): boolean =>
      rows.every((row) => row[column] !== null) &&
      (isTime(shape.columns.get(column)!.type) || shape.keys.some((key) => key.columns.includes(column)));
    return this.select([...this.columns.filter(mayBeIndexed).map(this.equal), this.same()].join(' AND '));
  }

  /** Gives `n` for each row that it stores. */
  update(): SqlStatement {
    const { shape, columns, values } = this;
    const cleared = Object.keys(this.rows[0]!).filter(
      (name) => shape.columns.has(name) && !columns.includes(name),
    );
    const changes = [
      ...columns.map((column, i) => `${quote(column)} = given.c${i}`),
      ...cleared.map((column) => `${quote(column)} = DEFAULT`),
    ];
    const text = `UPDATE ${shape.name} AS stored SET ${changes.join()} FROM ${this.given}
      WHERE ${this.sharesKey()} RETURNING given.n`;
    return { text, values };
  }

  private select(condition: string): SqlStatement {
    const { shape, columns, values } = this;
    const identity = keysAmong(shape, columns)
      .flat()
      .map((column) => `stored.${quote(column)}`);
    const text = `SELECT given.n, ROW(${identity.join()})::text AS identity, ${this.same()} AS same,
        ${columns.includes('revision') ? 'stored.revision' : 'NULL'}::text AS revision
      FROM ${this.given} JOIN ${shape.name} AS stored ON ${condition}`;
    return { text, values };
  }

  private sharesKey(): string {
    const keys = keysAmong(this.shape, this.columns);
    return keys.map((key) => `(${key.map(this.equal).join(' AND ')})`).join(' OR ') || 'false';
  }

  /** As text, since types such as `json` have no `=`. */
  private same(): string {
    const stored = this.columns.map((column) => `stored.${quote(column)}::text`);
    const given = this.columns.map((column) => `${this.asStored(column)}::text`);
    return `ROW(${stored.join()})::text = ROW(${given.join()})::text`;
  }

  private readonly equal = (column: string): string => `stored.${quote(column)} = ${this.asStored(column)}`;

  private asStored(column: string): string {
    return `given.c${this.columns.indexOf(column)}::${this.shape.columns.get(column)!.stored}`;
  }
}

const isTime = (type: string): boolean => type.startsWith('timestamp ') || type === 'date';

function parameterOf(value: unknown, column: string, type: string): unknown {
  if (value === null) return null;
  if (type === 'json' || type === 'jsonb') return toJson(value);
  if (value instanceof Date || (isTime(type) && typeof value === 'number'))
    return timestampOf(Number(value), column);
  // An arrival time has a fraction, which a column of whole milliseconds would refuse.
  if (type === 'bigint' && typeof value === 'number' && value >= FIRST_TIME_MS) return Math.floor(value);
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
