import { declarePart, emitEach, z, type OperatorSpec } from 'freshet';
import type { Reading, Row } from '../reading.js';

export const declaration = declarePart({
  name: 'split',
  summary: 'Takes a row apart into one observation a value, which `join` can put together again.',
  options: z.strictObject({}),
});

/** A reading whose value may be missing. */
export type Gappy = Reading<Row['values'][string]>;

/** One value of a row. */
export interface Observation extends Gappy {
  /** Names the row: `keyBy` it before `join`. */
  row: string;
  /** Its place among the row's `count` values. */
  index: number;
  count: number;
}

export function split() {
  return declaration.operator({}, (): OperatorSpec<Row, Observation> => ({
    implementations: {
      values: (context) =>
        emitEach(({ sensor, time, values, units }, emit) => {
          const entries = Object.entries(values);
          if (entries.length === 0) throw new Error('the row has no values');
          const row = context.id();
          entries.forEach(([name, value], index) => {
            const observation: Observation = { sensor, name, time, value, row, index, count: entries.length };
            if (units && Object.hasOwn(units, name)) observation.unit = units[name];
            emit(observation);
          });
        }),
    },
  }));
}
