// What flows through a trial, and the arithmetic that the steps and the oracle share.
import { hashText } from '../../src/platform/hash.js';

export interface Reading {
  sensor: string;
  /** From 0, with no gaps. */
  n: number;
  /** Depends on every reading of its series up to this one, and on their order. */
  digest: number;
  padding: string;
}

/** The totals of one key. The sum tells one set of readings from another, whatever their order. */
export interface Tally {
  key: string;
  count: number;
  sum: number;
}

export const nameOf = ({ sensor, n }: Pick<Reading, 'sensor' | 'n'>): string => `${sensor}/${n}`;

export const seriesOf = ({ sensor, n }: Reading): string => `${sensor}/${n % 5}`;

export const tallyKeyOf = ({ n }: Reading): string => String(n % 3);

export const isMalformed = ({ n }: Reading): boolean => n % 23 === 11;

/** Until the bug is fixed, `keyBy` throws on the first kind of reading, and the step `recount` on the second. */
export const breaksKeyBy = ({ n }: Reading): boolean => n % 13 === 5;
export const breaksRecount = ({ n }: Reading): boolean => n % 4 === 3;

/** The step `recount` is meant to drop these. */
export const isUnwanted = ({ n }: Reading): boolean => n % 17 === 2;

export const recountKeyOf = (reading: Reading): string => `recount ${tallyKeyOf(reading)}`;

export const fold = (before: number | undefined, { n, digest }: Reading): number =>
  hashText(`${before} ${n} ${digest}`);

export function addTo(before: Tally | undefined, reading: Reading, key: string): Tally {
  const { count = 0, sum = 0 } = before ?? {};
  return { key, count: count + 1, sum: sum + hashText(nameOf(reading)) };
}
