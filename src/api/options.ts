import { z } from 'zod';
import { KEY_GROUPS } from './keys.js';
import type { Simulator } from './parts.js';

const MIB = 2 ** 20;
const WEEK_MS = 7 * 86_400_000;

/** Names go into topics and file names, so they keep to what every broker and file system takes. */
export const nameSchema = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w-]{0,63}$/,
    'use 1 to 64 letters, digits, "-" and "_", starting with a letter or digit',
  );

const anyStep = {
  on: nameSchema.optional(),
  onEach: nameSchema.optional(),
  was: z
    .union([nameSchema, z.array(nameSchema)], { error: "give a step's former name, or a list of them" })
    .transform((names) => [names].flat())
    .optional(),
};
const parallelism = z.int().min(1).max(KEY_GROUPS).default(1);

export const logOptions = z.strictObject({
  ...anyStep,
  maxBytes: z
    .int()
    .min(MIB / 16)
    .default(1024 * MIB),
  whenFull: z.enum(['wait', 'dropOldest']).default('wait'),
});

export const sourceOptions = logOptions.extend({
  keepMs: z.number().min(0).or(z.literal(Infinity)).default(WEEK_MS),
});

export const operatorOptions = z.strictObject({
  ...anyStep,
  parallelism,
  implementation: z.string().optional(),
  ttlMs: z.number().positive().or(z.literal(Infinity)).optional(),
  maxKeys: z.int().min(1).optional(),
});

export const sinkOptions = z.strictObject({ ...anyStep, parallelism });

export const topologyOptions = z.strictObject({
  checkpointMs: z.int().min(10).max(3_600_000).default(1_000),
  syncMs: z.int().min(10).max(3_600_000).optional(),
  maxDeadLetterBytes: z
    .int()
    .min(2 ** 16)
    .default(2 ** 28),
  simulate: z.custom<Simulator>((given) => typeof (given as Simulator)?.start === 'function').optional(),
});

export type LogOptions = z.input<typeof logOptions>;
export type SourceOptions = z.input<typeof sourceOptions>;
export type OperatorOptions = z.input<typeof operatorOptions>;
export type SinkOptions = z.input<typeof sinkOptions>;
export type TopologyOptions = z.input<typeof topologyOptions>;
