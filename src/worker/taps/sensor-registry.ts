import {
  type FieldValue,
  LISTED_FIELDS,
  mergeSensor,
  type NameQuery,
  type Sensor,
  type SensorPage,
} from '../../protocol/taps.js';
import { selectNames } from './names.js';
import { SensorTable } from './sensor-table.js';
import { isRecord } from './values.js';

/** Of one table. docs/dashboard.md states these. */
const LIMITS = { sensors: 120_000, bytes: 32 * 2 ** 20 };
const MAX_DEPTH = 2;
const NOT_FIELDS = ['sensor', 'time', 'fields'];

const isFieldValue = (value: unknown): value is FieldValue =>
  typeof value === 'number' || typeof value === 'string' || typeof value === 'boolean' || value === null;

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

/**
 * The sensors that a node has heard. When its table is full, it starts a new one and drops the one before. So
 * memory is bounded, a sensor is forgotten only after a table's worth of others, and a write keeps no order of use.
 */
export class SensorRegistry {
  private current = new SensorTable();
  private previous = new SensorTable();

  constructor(private readonly limits = LIMITS) {}

  /** Takes a reading, a row, or any other record, whose plain properties then count as its fields. */
  record(sensor: string, record: Record<string, unknown>, time: number): void {
    const { name, value } = record;
    if (typeof name === 'string' && isFieldValue(value))
      return this.set(sensor, name, value, textOf(record.unit), time);
    const { values, units } = record;
    if (!isRecord(values)) return this.setProperties(sensor, record, '', time);
    for (const field of Object.keys(values)) {
      const given = values[field];
      if (isFieldValue(given))
        this.set(sensor, field, given, isRecord(units) ? textOf(units[field]) : undefined, time);
    }
  }

  find(query: NameQuery): SensorPage {
    const { first, matches } = selectNames(this.names(), query);
    return { sensors: first.map((name) => this.get(name, { search: '', limit: LISTED_FIELDS })!), matches };
  }

  get(name: string, fields: NameQuery): Sensor | undefined {
    const parts = [this.previous, this.current].flatMap((table) => table.get(name, fields) ?? []);
    return parts.length > 0 ? mergeSensor(parts, fields.limit) : undefined;
  }

  private setProperties(
    sensor: string,
    record: Record<string, unknown>,
    path: string,
    time: number,
    depth = 0,
  ): void {
    for (const property of Object.keys(record)) {
      const given = record[property];
      if (depth === 0 && NOT_FIELDS.includes(property)) continue;
      if (isFieldValue(given)) this.set(sensor, path + property, given, undefined, time);
      else if (isRecord(given) && depth < MAX_DEPTH)
        this.setProperties(sensor, given, `${path}${property}.`, time, depth + 1);
    }
  }

  private set(sensor: string, name: string, value: FieldValue, unit: string | undefined, time: number): void {
    const { current, limits } = this;
    current.set(sensor, name, value, unit, time);
    if (current.ids.size > limits.sensors || current.bytes > limits.bytes)
      [this.previous, this.current] = [current, new SensorTable()];
  }

  private names(): Iterable<string> {
    const [current, previous] = [this.current.ids, this.previous.ids];
    if (previous.size === 0) return current.keys();
    return [...current.keys(), ...[...previous.keys()].filter((name) => !current.has(name))];
  }
}
