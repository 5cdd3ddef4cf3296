import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import type { Message } from '../reading.js';
import { MAX_SAMPLES, type SampleBlock } from './sample-block.js';

export const declaration = declarePart({
  name: 'decodeSamples',
  summary: "Reads a binary payload as one channel's block of samples, stamped with its arrival time.",
  options: z.strictObject({
    format: z.enum(['int16', 'float32']).describe('The type of a sample.'),
    rateHz: z.number().positive().describe('Samples a second.'),
    endian: z.enum(['little', 'big']).default('little').describe('The order of bytes in a sample.'),
    scale: z.number().default(1).describe('Multiplies each sample, to turn counts into a unit.'),
    headerBytes: z.int().min(0).default(0).describe('Bytes to skip at the start.'),
    length: z
      .int()
      .min(1)
      .max(MAX_SAMPLES)
      .optional()
      .describe('Reject a block without exactly this many samples.'),
  }),
});

type Options = z.output<typeof declaration.options>;

export function decodeSamples(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Message, SampleBlock> => ({
    implementations: {
      dataView: (ctx) =>
        map(({ topic, payload, fields }) => ({
          sensor: topic,
          time: ctx.arrival,
          rateHz: o.rateHz,
          samples: decode(payload.subarray(o.headerBytes), o),
          ...(fields && { fields }),
        })),
    },
  }));
}

function decode(bytes: Uint8Array, { format, endian, scale, length }: Options): Float32Array {
  const isInteger = format === 'int16';
  const count = bytes.length / (isInteger ? 2 : 4);
  if (count === 0) throw new Error('the block has no samples');
  if (!Number.isInteger(count))
    throw new Error(`${bytes.length} bytes are not a whole number of ${format} samples`);
  if (count > MAX_SAMPLES) throw new Error(`the block has over ${MAX_SAMPLES} samples`);
  if (length !== undefined && count !== length)
    throw new Error(`expected ${length} samples, but got ${count}`);

  // A payload can start at any address, which a typed array laid over it could not.
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const little = endian === 'little';
  const samples = new Float32Array(count);
  for (let i = 0; i < count; i++) {
    samples[i] = scale * (isInteger ? view.getInt16(2 * i, little) : view.getFloat32(4 * i, little));
    if (!Number.isFinite(samples[i])) throw new Error(`sample ${i} is not a finite number`);
  }
  return samples;
}
