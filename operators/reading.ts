/** One value from one sensor. */
export interface Reading<Value = number | string | boolean> {
  sensor: string;
  name: string;
  value: Value;
  /** Milliseconds since the epoch. */
  time: number;
  unit?: string;
  sum?: number;
  /** The named parts of its topic, and `node` where the source runs on each node with a tag. */
  fields?: Record<string, string>;
}

export type NumericReading = Reading<number>;

/** The readings of one payload as a record. A missing value is `null`. */
export interface Row {
  sensor: string;
  time: number;
  values: Record<string, number | string | boolean | null>;
  units?: Record<string, string>;
}

/** What an MQTT source emits. */
export interface Message {
  topic: string;
  payload: Uint8Array;
  fields?: Record<string, string>;
}

export type { NamedBytes } from 'freshet/formats';

export function isNumeric(reading: Reading<unknown>): reading is NumericReading {
  return typeof reading.value === 'number' && Number.isFinite(reading.value);
}

/** The key of one sensor's one quantity. The separator cannot occur in an MQTT topic. */
export function series(reading: { sensor: string; name: string }): string {
  return `${reading.sensor}\0${reading.name}`;
}
