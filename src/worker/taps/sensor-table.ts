// The latest value of each sensor's fields. Every reading is written here, so the data lies in a few flat arrays,
// and a write to a known field allocates nothing. Nothing is ever removed: see `SensorRegistry`.
import type { FieldValue, NameQuery, Sensor, SensorField } from '../../protocol/taps.js';
import { selectNames } from './names.js';
import { detached } from './values.js';

const MAX_TEXT = 200;
/** A sensor with more fields than this gets an index, since walking its ring would be slow. */
const MAX_WALK = 32;
const MIN_SLOTS = 64;
/** The memory that each thing takes, besides its text. */
const BYTES = { sensor: 80, field: 32, label: 160, entry: 64 };

/** Shared by all the fields with this name and unit. */
interface Label {
  name: string;
  unit: string | undefined;
}

const bytesOf = (value: FieldValue | undefined): number =>
  value === undefined ? 0 : BYTES.entry + (typeof value === 'string' ? value.length : 0);

function filledFrom<T extends Int32Array | Float64Array>(source: T, larger: T): T {
  larger.set(source);
  return larger;
}

export class SensorTable {
  /** An estimate. */
  bytes = 0;
  /** A sensor's number, by its name. */
  readonly ids = new Map<string, number>();
  /** By sensor number: the slot that was written last. */
  private readonly lastSlots: number[] = [];
  /** By sensor number: its slots by field name, if it has many. */
  private readonly indexes = new Map<number, Map<string, number>>();
  private readonly labels: Label[] = [];
  private readonly labelIds = new Map<string, number>();
  private slots = 0;

  // By slot, which is one field of one sensor. A typed array takes about half the memory of a plain one.
  /** A sensor's slots form a ring. Fields mostly come in the same order, so the next slot is mostly the right one. */
  private next = new Int32Array(0);
  private slotLabels = new Int32Array(0);
  private times = new Float64Array(0);
  /** NaN where the value is in `others`. */
  private numbers = new Float64Array(0);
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
    if (this.labelAt(slot).unit !== unit) this.slotLabels[slot] = this.labelIdOf(name, unit);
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
    if (this.labelAt(slot).name === name) return slot;
    const index = this.indexes.get(id);
    if (index) return index.get(name);
    for (let walked = 0; slot !== last; walked++) {
      slot = this.next[slot]!;
      if (this.labelAt(slot).name === name) return slot;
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
      !slots.has(this.labelAt(slot).name);
      slot = this.next[slot]!
    )
      slots.set(this.labelAt(slot).name, slot);
    return slots;
  }

  private fieldAt(slot: number): SensorField {
    const value = Number.isNaN(this.numbers[slot]) ? this.others.get(slot)! : this.numbers[slot]!;
    return { ...this.labelAt(slot), value, heardAt: this.times[slot]! };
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
    if (this.indexes.get(id)?.set(this.labelAt(slot).name, slot)) this.bytes += BYTES.entry;
    return slot;
  }

  /** The slot is a ring of one. */
  private addSlot(name: string, unit: string | undefined): number {
    const slot = this.slots++;
    if (slot === this.next.length) this.grow(Math.max(MIN_SLOTS, 2 * slot));
    this.next[slot] = slot;
    this.slotLabels[slot] = this.labelIdOf(name, unit);
    this.times[slot] = -Infinity;
    this.bytes += BYTES.field;
    return slot;
  }

  private grow(length: number): void {
    this.next = filledFrom(this.next, new Int32Array(length));
    this.slotLabels = filledFrom(this.slotLabels, new Int32Array(length));
    this.times = filledFrom(this.times, new Float64Array(length));
    this.numbers = filledFrom(this.numbers, new Float64Array(length));
  }

  private labelAt(slot: number): Label {
    return this.labels[this.slotLabels[slot]!]!;
  }

  private labelIdOf(name: string, unit: string | undefined): number {
    const key = unit === undefined ? name : `${name}\0${unit}`;
    const known = this.labelIds.get(key);
    if (known !== undefined && this.labels[known]!.name === name) return known;
    const id = this.labels.push({ name: detached(name), unit: unit && detached(unit) }) - 1;
    this.labelIds.set(detached(key), id);
    this.bytes += BYTES.label + 2 * key.length;
    return id;
  }
}
