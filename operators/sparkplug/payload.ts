// Sparkplug B's protobuf messages. The field numbers are those of the schema in the 3.0 specification.
import { unzipSync } from 'node:zlib';
import type * as Wire from '@bufbuild/protobuf/wire';
import { Rejection } from 'freshet';
import { checkCount, checkDepth, checkSize, MAX_PAYLOAD_BYTES } from 'freshet/formats';

/** A value as protobuf carries it. Only the metric's data type says whether an integer is signed. */
export type WireValue =
  | { kind: 'integer'; value: bigint }
  | { kind: 'float' | 'double'; value: number }
  | { kind: 'boolean'; value: boolean }
  | { kind: 'string'; value: string }
  | { kind: 'bytes'; value: Uint8Array }
  /** The members of a template's instance, or the cells of a data set. */
  | { kind: 'members'; value: Metric[] };

export interface Metric {
  name?: string;
  alias?: bigint;
  timestamp?: number;
  type?: number;
  historical?: boolean;
  isNull?: boolean;
  /** It describes a template, and is no value. */
  isDefinition?: boolean;
  unit?: string;
  quality?: number;
  wire?: WireValue;
}

export interface Payload {
  timestamp?: number;
  seq?: number;
  metrics: Metric[];
}

const [VARINT, FIXED_64, DELIMITED, FIXED_32] = [0, 1, 2, 5];
/** Eclipse Tahu puts a compressed payload in the body of one with this `uuid`. */
const COMPRESSED = 'SPBV1.0_COMPRESSED';

/** By field number: the field's wire type, and what reads it into a `T`. */
type Fields<T> = Record<
  number,
  [wireType: number, read: (into: T, reader: Wire.BinaryReader, decoder: Decoder) => unknown]
>;

/** Decodes the nested messages of one payload, within the limits. */
class Decoder {
  private depth = 0;
  private count = 0;

  constructor(private readonly wire: typeof Wire) {}

  read<T>(bytes: Uint8Array, fields: Fields<T>, into: NoInfer<T>): T {
    checkDepth(++this.depth);
    checkCount(++this.count);
    const reader = new this.wire.BinaryReader(bytes);
    while (reader.pos < reader.len) {
      const [number, wireType] = reader.tag();
      const field = fields[number];
      const found: number = wireType;
      if (!field) reader.skip(wireType, number);
      else if (found === field[0]) field[1](into, reader, this);
      else if (found === DELIMITED && field[0] === VARINT) {
        // A repeated number may be packed.
        const packed = new this.wire.BinaryReader(reader.bytes());
        while (packed.pos < packed.len) field[1](into, packed, this);
      } else throw new Error(`field ${number} has the wrong wire type`);
    }
    this.depth--;
    return into;
  }
}

/** A metric, a property and a data set's cell have these six fields, in the same order. */
function scalarFields(first: number): Fields<Metric> {
  const integer: Fields<Metric>[number] = [
    VARINT,
    (m, r) => (m.wire = { kind: 'integer', value: BigInt(r.uint64()) }),
  ];
  return {
    [first]: integer,
    [first + 1]: integer,
    [first + 2]: [FIXED_32, (m, r) => (m.wire = { kind: 'float', value: r.float() })],
    [first + 3]: [FIXED_64, (m, r) => (m.wire = { kind: 'double', value: r.double() })],
    [first + 4]: [VARINT, (m, r) => (m.wire = { kind: 'boolean', value: r.bool() })],
    [first + 5]: [DELIMITED, (m, r) => (m.wire = { kind: 'string', value: r.string() })],
  };
}

const PROPERTY = scalarFields(3);
const PROPERTY_SET: Fields<{ keys: string[]; values: Metric[] }> = {
  1: [DELIMITED, ({ keys }, r) => keys.push(r.string())],
  2: [DELIMITED, ({ values }, r, d) => values.push(d.read(r.bytes(), PROPERTY, {}))],
};

function readProperties(metric: Metric, reader: Wire.BinaryReader, decoder: Decoder): void {
  const { keys, values } = decoder.read(reader.bytes(), PROPERTY_SET, { keys: [], values: [] });
  const [unit, quality] = ['engUnit', 'Quality'].map((key) => values[keys.indexOf(key)]?.wire);
  if (unit?.kind === 'string') metric.unit = unit.value;
  if (quality?.kind === 'integer') metric.quality = Number(BigInt.asIntN(32, quality.value));
}

const CELL = scalarFields(1);
const ROW: Fields<Metric[]> = { 1: [DELIMITED, (cells, r, d) => cells.push(d.read(r.bytes(), CELL, {}))] };
const DATA_SET: Fields<{ columns: string[]; types: number[]; rows: Metric[][] }> = {
  2: [DELIMITED, ({ columns }, r) => columns.push(r.string())],
  3: [VARINT, ({ types }, r) => types.push(r.uint32())],
  4: [DELIMITED, ({ rows }, r, d) => rows.push(d.read(r.bytes(), ROW, []))],
};

/** Each cell becomes a member named `ROW/COLUMN`. */
function readDataSet(metric: Metric, reader: Wire.BinaryReader, decoder: Decoder): void {
  const { columns, types, rows } = decoder.read(reader.bytes(), DATA_SET, {
    columns: [],
    types: [],
    rows: [],
  });
  const cells = rows.flatMap((row, index) =>
    row.map(({ wire }, column) => ({
      name: `${index}/${columns[column] ?? column}`,
      type: types[column],
      wire,
    })),
  );
  metric.wire = { kind: 'members', value: cells };
}

const TEMPLATE: Fields<{ members: Metric[]; isDefinition?: boolean }> = {
  2: [DELIMITED, ({ members }, r, d) => members.push(d.read(r.bytes(), METRIC, {}))],
  5: [VARINT, (template, r) => (template.isDefinition = r.bool())],
};

function readTemplate(metric: Metric, reader: Wire.BinaryReader, decoder: Decoder): void {
  const { members, isDefinition } = decoder.read(reader.bytes(), TEMPLATE, { members: [] });
  metric.isDefinition = isDefinition;
  metric.wire = { kind: 'members', value: members };
}

const METRIC: Fields<Metric> = {
  1: [DELIMITED, (m, r) => (m.name = r.string() || undefined)],
  2: [VARINT, (m, r) => (m.alias = BigInt(r.uint64()))],
  3: [VARINT, (m, r) => (m.timestamp = Number(r.uint64()))],
  4: [VARINT, (m, r) => (m.type = r.uint32() || undefined)],
  5: [VARINT, (m, r) => (m.historical = r.bool())],
  7: [VARINT, (m, r) => (m.isNull = r.bool())],
  9: [DELIMITED, readProperties],
  ...scalarFields(10),
  16: [DELIMITED, (m, r) => (m.wire = { kind: 'bytes', value: r.bytes() })],
  17: [DELIMITED, readDataSet],
  18: [DELIMITED, readTemplate],
};

const PAYLOAD: Fields<Payload & { uuid?: string; body?: Uint8Array }> = {
  1: [VARINT, (p, r) => (p.timestamp = Number(r.uint64()))],
  2: [DELIMITED, (p, r, d) => p.metrics.push(d.read(r.bytes(), METRIC, {}))],
  3: [VARINT, (p, r) => (p.seq = r.uint32())],
  4: [DELIMITED, (p, r) => (p.uuid = r.string())],
  5: [DELIMITED, (p, r) => (p.body = r.bytes())],
};

function readPayload(bytes: Uint8Array, decoder: Decoder): Payload {
  const payload = decoder.read(bytes, PAYLOAD, { metrics: [] });
  if (payload.uuid !== COMPRESSED || !payload.body) return payload;
  return decoder.read(unzipSync(payload.body, { maxOutputLength: MAX_PAYLOAD_BYTES }), PAYLOAD, {
    metrics: [],
  });
}

export interface PayloadCodec {
  /** Throws `Rejection` for a bad payload. */
  decode(bytes: Uint8Array): Payload;
  /** The payload of the command that makes an edge node publish its births again. */
  rebirthCommand(time: number): Uint8Array;
}

export const REBIRTH_METRIC = 'Node Control/Rebirth';
const BOOLEAN_TYPE = 11;

export async function loadPayloadCodec(): Promise<PayloadCodec> {
  const wire = await import('@bufbuild/protobuf/wire');
  const { Varint, LengthDelimited } = wire.WireType;
  return {
    decode(bytes) {
      checkSize(bytes);
      try {
        return readPayload(bytes, new Decoder(wire));
      } catch (error) {
        if (error instanceof Rejection) throw error;
        throw new Rejection(`payload is not Sparkplug B protobuf: ${(error as Error).message}`);
      }
    },
    rebirthCommand(time) {
      const metric = new wire.BinaryWriter();
      metric.tag(1, LengthDelimited).string(REBIRTH_METRIC);
      metric.tag(3, Varint).uint64(time);
      metric.tag(4, Varint).uint32(BOOLEAN_TYPE);
      metric.tag(14, Varint).bool(true);
      return new wire.BinaryWriter()
        .tag(1, Varint)
        .uint64(time)
        .tag(2, LengthDelimited)
        .bytes(metric.finish())
        .finish();
    },
  };
}
