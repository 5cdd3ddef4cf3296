// The latest value of each sensor's fields. Every reading is written here, so the data lies in a few flat arrays,
// and a write to a known field allocates nothing. Nothing is ever removed: see `SensorRegistry`.
import type { FieldValue, NameQuery, Sensor, SensorField } from '../../protocol/taps.js';
import { selectNames } from './names.js';
import { detached } from './values.js';

const MAX_TEXT = 200;
/** A sensor with more fields than this gets an index, since walking its ring would be slow. */
const MAX_WALK = 32;
/** The heap that each thing takes, besides its text. */
const BYTES = { sensor: 80, field: 32, label: 160, entry: 64 };

/** Shared by all the fields with this name and unit. */
interface Label {
  name: string;
  unit: string | undefined;
}

const bytesOf = (value: FieldValue | undefined): number =>
  value === undefined ? 0 : BYTES.entry + (typeof value === 'string' ? value.length : 0);

export class SensorTable {
  /** An estimate. */
  bytes = 0;
  /** A sensor's number, by its name. */
  readonly ids = new Map<string, number>();
  /** By sensor number: the slot that was written last. */
  private readonly lastSlots: number[] = [];
  /** By sensor number: its slots by field name, if it has many. */
  private readonly indexes = new Map<number, Map<string, number>>();
  private readonly knownLabels = new Map<string, Label>();

  // By slot, which is one field of one sensor.
  /** A sensor's slots form a ring. Fields mostly come in the same order, so the next slot is mostly the right one. */
  private readonly next: number[] = [];
  private readonly labels: Label[] = [];
  private readonly times: number[] = [];
  /** NaN where the value is in `others`. */
  private readonly numbers: number[] = [];
  private readonly others = new Map<number, FieldValue>();

  private lastSensor: string | undefined;
  private lastId = 0;

  set(sensor: string, name: string, value: FieldValue, unit: string | undefined, time: number): void {
    if (sensor !== this.lastSensor) {
      this.lastId = this.ids.get(sensor) ?? this.addSensor(sensor, name, unit);
      this.lastSensor = sensor;
    }
    const id = this.lastId;
    const slot = (this.lastSlots[id] = this.find(id, name) ?? this.addField(id, name, unit));
    // A recovery or a replay brings old readings again.
    if (time < this.times[slot]!) return;
    this.times[slot] = time;
    if (this.labels[slot]!.unit !== unit) this.labels[slot] = this.labelOf(name, unit);
    if (Number.isFinite(value) && !Number.isNaN(this.numbers[slot])) this.numbers[slot] = value as number;
    else this.setOther(slot, value);
  }

  get(sensor: string, query: NameQuery): Sensor | undefined {
    const id = this.ids.get(sensor);
    if (id === undefined) return undefined;
    const slots = this.indexes.get(id) ?? this.slotsOf(id);
    const { first } = selectNames(slots.keys(), { ...query, limit: query.limit + 1 });
    let heardAt = -Infinity;
    for (const slot of slots.values()) heardAt = Math.max(heardAt, this.times[slot]!);
    const fields = first.slice(0, query.limit).map((name) => this.fieldAt(slots.get(name)!));
    return { name: sensor, heardAt, fields, hasMoreFields: first.length > query.limit };
  }

  private find(id: number, name: string): number | undefined {
    const last = this.lastSlots[id]!;
    let slot = this.next[last]!;
    if (this.labels[slot]!.name === name) return slot;
    const index = this.indexes.get(id);
    if (index) return index.get(name);
    for (let walked = 0; slot !== last; walked++) {
      slot = this.next[slot]!;
      if (this.labels[slot]!.name === name) return slot;
      if (walked < MAX_WALK) continue;
      const slots = this.slotsOf(id);
      this.indexes.set(id, slots);
      this.bytes += slots.size * BYTES.entry;
      return slots.get(name);
    }
    return undefined;
  }

  private slotsOf(id: number): Map<string, number> {
    const slots = new Map<string, number>();
    for (
      let slot = this.next[this.lastSlots[id]!]!;
      !slots.has(this.labels[slot]!.name);
      slot = this.next[slot]!
    )
      slots.set(this.labels[slot]!.name, slot);
    return slots;
  }

  private fieldAt(slot: number): SensorField {
    const value = Number.isNaN(this.numbers[slot]) ? this.others.get(slot)! : this.numbers[slot]!;
    return { ...this.labels[slot]!, value, heardAt: this.times[slot]! };
  }

  private setOther(slot: number, given: FieldValue): void {
    const before = this.others.get(slot);
    if (given === before) return;
    this.bytes -= bytesOf(before);
    if (Number.isFinite(given)) {
      this.numbers[slot] = given as number;
      return void this.others.delete(slot);
    }
    let value = typeof given === 'number' ? String(given) : given;
    if (typeof value === 'string')
      value = detached(value.length > MAX_TEXT ? `${value.slice(0, MAX_TEXT)}…` : value);
    this.numbers[slot] = NaN;
    this.others.set(slot, value);
    this.bytes += bytesOf(value);
  }

  private addSensor(sensor: string, name: string, unit: string | undefined): number {
    const id = this.lastSlots.push(this.addSlot(name, unit)) - 1;
    this.ids.set(detached(sensor), id);
    this.bytes += BYTES.sensor + sensor.length;
    return id;
  }

  private addField(id: number, name: string, unit: string | undefined): number {
    const [last, slot] = [this.lastSlots[id]!, this.addSlot(name, unit)];
    this.next[slot] = this.next[last]!;
    this.next[last] = slot;
    if (this.indexes.get(id)?.set(this.labels[slot]!.name, slot)) this.bytes += BYTES.entry;
    return slot;
  }

  /** The slot is a ring of one. */
  private addSlot(name: string, unit: string | undefined): number {
    const slot = this.next.length;
    this.next.push(slot);
    this.labels.push(this.labelOf(name, unit));
    this.times.push(-Infinity);
    this.numbers.push(0);
    this.bytes += BYTES.field;
    return slot;
  }

  private labelOf(name: string, unit: string | undefined): Label {
    const key = unit === undefined ? name : `${name}\0${unit}`;
    let label = this.knownLabels.get(key);
    if (label?.name === name) return label;
    label = { name: detached(name), unit: unit && detached(unit) };
    this.knownLabels.set(detached(key), label);
    this.bytes += BYTES.label + 2 * key.length;
    return label;
  }
}
