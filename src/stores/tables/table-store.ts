// The user's tables of rows, behind `openTableStore`. They have nothing to do with the SSTables of keyed state.
import { hash } from 'node:crypto';
import { messageOf, Rejection } from '../../platform/errors.js';

/** Names the layout of `TableRecord`, and must change when that does. */
export const FORMAT = 'freshet table 1';

/** A row is stored as JSON, and indexed by these two fields. */
export interface TableRow {
  sensor: string;
  /** Milliseconds since the epoch. */
  time: number;
}

export interface TableEntry<Row extends TableRow> {
  /** Together with the row's time, this tells a repeat from a new row. */
  id: string;
  /** When the row's input was logged. */
  logged: number;
  row: Row;
}

export interface TableRange {
  /** Inclusive. */
  from: number;
  /** Exclusive. */
  to: number;
  by: 'time' | 'logged';
  limit: number;
}

/** One table of rows, which several processes may share. Rows that tie come in a fixed order. */
export interface TableStore<Row extends TableRow> {
  /** Resolves once all the rows are durable. A repeat changes nothing. */
  insert(entries: readonly TableEntry<Row>[], signal?: AbortSignal): Promise<void>;
  /** The sensor's row at exactly `time`, or its newest row if no time is given. */
  lookup(sensor: string, time: number | undefined, signal?: AbortSignal): Promise<Row | undefined>;
  /** The newest `limit` rows in the range, oldest first. */
  range(range: TableRange, signal?: AbortSignal): Promise<Row[]>;
  /** Deletes up to `limit` of the rows that were logged before a time, oldest first. */
  expire(loggedBefore: number, limit: number, signal?: AbortSignal): Promise<void>;
  close(): Promise<void>;
}

/** What every kind of table stores for a row. */
interface TableRecord {
  time: number;
  idKey: string;
  sensorKey: string;
  logged: number;
  json: string;
}

/** Ids and sensor names are hashed, because indexes limit the length and the characters of a key. */
export const keyOf = (text: string): string => hash('sha256', text, 'hex').slice(0, 32);

/** Indexes sort -0 apart from 0. */
export const timeKey = (time: number): number => time + 0;

export function recordOf({ id, logged, row }: TableEntry<TableRow>): TableRecord {
  if (typeof row?.sensor !== 'string' || !Number.isFinite(row.time)) {
    throw new Rejection('a row needs a sensor, and a time in milliseconds');
  }
  try {
    const json = JSON.stringify(row);
    return { time: timeKey(row.time), idKey: keyOf(id), sensorKey: keyOf(row.sensor), logged, json };
  } catch (error) {
    throw new Rejection(`a row must be JSON: ${messageOf(error)}`);
  }
}
