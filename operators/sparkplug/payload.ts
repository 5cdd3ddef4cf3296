// Sparkplug B's protobuf messages. The field numbers are those of section 6.4.1 of the 3.0 specification.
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

/** By field number: the field's wire type, and what reads it. */
type Fields = Record<number, [wireType: number, read: (reader: Wire.BinaryReader) => unknown]>;

/** Decodes one payload. */
class Decoder {
  private depth = 0;
  private count = 0;

  constructor(private readonly wire: typeof Wire) {}

  payload(bytes: Uint8Array, mayBeCompressed = true): Payload {
    const payload: Payload = { metrics: [] };
    let uuid: string | undefined;
    let body: Uint8Array | undefined;
    this.read(bytes, {
      1: [VARINT, (r) => (payload.timestamp = Number(r.uint64()))],
      2: [DELIMITED, (r) => payload.metrics.push(this.metric(r.bytes()))],
      3: [VARINT, (r) => (payload.seq = r.uint32())],
      4: [DELIMITED, (r) => (uuid = r.string())],
      5: [DELIMITED, (r) => (body = r.bytes())],
    });
    if (uuid === COMPRESSED && body && mayBeCompressed) {
      return this.payload(unzipSync(body, { maxOutputLength: MAX_PAYLOAD_BYTES }), false);
    }
    return payload;
  }

  private metric(bytes: Uint8Array): Metric {
    const metric: Metric = {};
    this.read(bytes, {
      1: [DELIMITED, (r) => (metric.name = r.string() || undefined)],
      2: [VARINT, (r) => (metric.alias = BigInt(r.uint64()))],
      3: [VARINT, (r) => (metric.timestamp = Number(r.uint64()))],
      4: [VARINT, (r) => (metric.type = r.uint32() || undefined)],
      5: [VARINT, (r) => (metric.historical = r.bool())],
      7: [VARINT, (r) => (metric.isNull = r.bool())],
      9: [DELIMITED, (r) => this.properties(r.bytes(), metric)],
      ...scalarFields(10, metric),
      16: [DELIMITED, (r) => (metric.wire = { kind: 'bytes', value: r.bytes() })],
      17: [DELIMITED, (r) => (metric.wire = { kind: 'members', value: this.dataSet(r.bytes()) })],
      18: [DELIMITED, (r) => this.template(r.bytes(), metric)],
    });
    return metric;
  }

  private properties(bytes: Uint8Array, metric: Metric): void {
    const keys: string[] = [];
    const values: Metric[] = [];
    this.read(bytes, {
      1: [DELIMITED, (r) => keys.push(r.string())],
      2: [DELIMITED, (r) => values.push(this.scalar(r.bytes(), 3))],
    });
    const [unit, quality] = ['engUnit', 'Quality'].map((key) => values[keys.indexOf(key)]?.wire);
    if (unit?.kind === 'string') metric.unit = unit.value;
    if (quality?.kind === 'integer') metric.quality = Number(BigInt.asIntN(32, quality.value));
  }

  private template(bytes: Uint8Array, metric: Metric): void {
    const members: Metric[] = [];
    this.read(bytes, {
      2: [DELIMITED, (r) => members.push(this.metric(r.bytes()))],
      5: [VARINT, (r) => (metric.isDefinition = r.bool())],
    });
    metric.wire = { kind: 'members', value: members };
  }

  /** Each cell is named `ROW/COLUMN`. */
  private dataSet(bytes: Uint8Array): Metric[] {
    const columns: string[] = [];
    const types: number[] = [];
    const rows: Metric[][] = [];
    const row = (encoded: Uint8Array): Metric[] => {
      const cells: Metric[] = [];
      this.read(encoded, { 1: [DELIMITED, (r) => cells.push(this.scalar(r.bytes(), 1))] });
      return cells;
    };
    this.read(bytes, {
      2: [DELIMITED, (r) => columns.push(r.string())],
      3: [VARINT, (r) => types.push(r.uint32())],
      4: [DELIMITED, (r) => rows.push(row(r.bytes()))],
    });
    return rows.flatMap((cells, index) =>
      cells.map(({ wire }, column) => ({
        name: `${index}/${columns[column] ?? column}`,
        type: types[column],
        wire,
      })),
    );
  }

  private scalar(bytes: Uint8Array, firstField: number): Metric {
    const holder: Metric = {};
    this.read(bytes, scalarFields(firstField, holder));
    return holder;
  }

  private read(bytes: Uint8Array, fields: Fields): void {
    checkDepth(++this.depth);
    checkCount(++this.count);
    const reader = new this.wire.BinaryReader(bytes);
    while (reader.pos < reader.len) {
      const [number, wireType] = reader.tag();
      const [expected, read] = fields[number] ?? [];
      const found: number = wireType;
      if (!read) reader.skip(wireType, number);
      else if (found === expected) read(reader);
      else if (found === DELIMITED && expected === VARINT) {
        // A repeated number may be packed.
        const packed = new this.wire.BinaryReader(reader.bytes());
        while (packed.pos < packed.len) read(packed);
      } else throw new Error(`field ${number} has the wrong wire type`);
    }
    this.depth--;
  }
}

/** A metric, a property and a cell have these six fields, in the same order. */
function scalarFields(first: number, holder: Metric): Fields {
  const integer: Fields[number] = [
    VARINT,
    (r) => (holder.wire = { kind: 'integer', value: BigInt(r.uint64()) }),
  ];
  return {
    [first]: integer,
    [first + 1]: integer,
    [first + 2]: [FIXED_32, (r) => (holder.wire = { kind: 'float', value: r.float() })],
    [first + 3]: [FIXED_64, (r) => (holder.wire = { kind: 'double', value: r.double() })],
    [first + 4]: [VARINT, (r) => (holder.wire = { kind: 'boolean', value: r.bool() })],
    [first + 5]: [DELIMITED, (r) => (holder.wire = { kind: 'string', value: r.string() })],
  };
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
        return new Decoder(wire).payload(bytes);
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
