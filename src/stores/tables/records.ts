// What every kind of table stores for a row. Raise FORMAT if it changes.
import { hash } from 'node:crypto';
import { messageOf } from '../../platform/errors.js';
import { Rejection } from '../../platform/failures.js';
import type { TableEntry, TableRow } from './table-store.js';

export const FORMAT = 'freshet table 1';

export interface TableRecord {
  time: number;
  idKey: string;
  sensorKey: string;
  logged: number;
  json: string;
}

/** Indexes limit the length and the characters of a key. Names have no such limits. */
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
