// InfluxDB's line protocol, with times in microseconds.

export interface InfluxPoint {
  measurement: string;
  /** An empty or missing tag is left out. */
  tags?: Record<string, string | number | boolean | null | undefined>;
  /** A number is a float, and a bigint an integer. A missing or non-finite value is left out. */
  fields: Record<string, number | bigint | string | boolean | null | undefined>;
  /** Milliseconds since the epoch. Default: when the result's input was logged. */
  time?: number | Date;
}

/** Times are 64-bit nanoseconds: the years 1677 to 2262. */
const MAX_TIME_MS = 9_223_372_036_854;

/**
 * What no escape can carry in a name: a control character, and a backslash at the end or before punctuation
 * (which servers read differently, or as the end of the name). It is percent-encoded.
 */
const UNWRITABLE = /\p{Cc}|\\(?=$|[\\,= "])/gu;

function escapeName(name: string, punctuation: RegExp): string {
  return name.replace(UNWRITABLE, encodeURIComponent).replace(punctuation, '\\$&');
}

function escapeKey(key: string): string {
  // The server would drop a field called "time" without a word.
  if (key === '' || key === 'time') throw new Error(`a tag or field cannot be called "${key}"`);
  return escapeName(key, /[,= ]/g);
}

function fieldValue(key: string, value: unknown): string | undefined {
  if (value === null || value === undefined) return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? String(value) : undefined;
  if (typeof value === 'bigint') return `${value}i`;
  if (typeof value === 'boolean') return String(value);
  if (typeof value === 'string') return `"${value.replace(/["\\]/g, '\\$&')}"`;
  throw new Error(`the field "${key}" must be a number, text or a boolean`);
}

export function lineOf({ measurement, tags = {}, fields }: InfluxPoint, time: number | Date): string {
  if (typeof measurement !== 'string' || measurement === '') throw new Error('it has no measurement');
  // A line that starts with # is a comment.
  let series = escapeName(measurement, /[, ]/g).replace(/^#/, '%23');
  for (const key of Object.keys(tags).sort()) {
    const value = String(tags[key] ?? '');
    if (value !== '') series += `,${escapeKey(key)}=${escapeName(value, /[,= ]/g)}`;
  }

  const values = Object.entries(fields ?? {}).flatMap(([key, given]) => {
    const value = fieldValue(key, given);
    return value === undefined ? [] : `${escapeKey(key)}=${value}`;
  });
  if (values.length === 0) throw new Error('it has no field with a value');

  const ms = Number(time);
  if (!(Math.abs(ms) <= MAX_TIME_MS))
    throw new Error('its time must be in milliseconds, between 1677 and 2262');
  return `${series} ${values.join(',')} ${Math.round(ms * 1000)}`;
}
