import { z } from 'zod';
import { KEY_GROUPS } from './keys.js';
import type { Simulator } from './parts.js';

const MIB = 2 ** 20;
const WEEK_MS = 7 * 86_400_000;

/** Names are used in topics and file names, so they are limited to what every broker and file system accepts. */
export const nameSchema = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w-]{0,63}$/,
    'use 1 to 64 letters, digits, "-" and "_", starting with a letter or digit',
  );

const anyStep = {
  /** Run the step only on a node with this tag. */
  on: nameSchema.optional(),
  /** Run a copy of the step on every node with this tag. */
  onEach: nameSchema.optional(),
  /** The step's former name or names. The step takes over their state and log. */
  was: z
    .union([nameSchema, z.array(nameSchema)], { error: "give a step's former name, or a list of them" })
    .transform((names) => [names].flat())
    .optional(),
};
const instances = z.int().min(1).max(KEY_GROUPS);
const range = z
  .strictObject({ min: instances.default(1), max: instances })
  .refine(({ min, max }) => min <= max, 'min must not be above max');
/** The number of instances, or the range within which Freshet chooses it. */
const parallelism = z
  .union([instances, range], {
    error: `give a whole number from 1 to ${KEY_GROUPS}, or { min?, max } with such numbers`,
  })
  .optional();

export const logOptions = z.strictObject({
  ...anyStep,
  /** The cap on the log's size. Default 1 GiB. */
  maxBytes: z
    .int()
    .min(MIB / 16)
    .default(1024 * MIB),
  /** At the cap, either stop taking input (the default) or drop the oldest records. */
  whenFull: z.enum(['wait', 'dropOldest']).default('wait'),
});

export const sourceOptions = logOptions.extend({
  /** How long processed input is kept for `freshet replay`. Default one week. */
  keepMs: z.number().min(0).or(z.literal(Infinity)).default(WEEK_MS),
});

export const operatorOptions = z.strictObject({
  ...anyStep,
  parallelism,
  /** Always use this implementation. By default Freshet chooses one. */
  implementation: z.string().optional(),
  /** Forget the state of a key that has had no tuple for this long and has no timer. */
  ttlMs: z.number().positive().or(z.literal(Infinity)).optional(),
  /** Past this many keys in one task, forget the least recently used. */
  maxKeys: z.int().min(1).optional(),
});

export const sinkOptions = z.strictObject({ ...anyStep, parallelism });

export const topologyOptions = z.strictObject({
  /** The time between checkpoints. Default 1,000, or 3,000 for the steps that a remote node runs by itself. */
  checkpointMs: z.int().min(10).max(3_600_000).optional(),
  /** Sync logs only this often, and acknowledge input before that. A power cut can then lose this much input. */
  syncMs: z.int().min(10).max(3_600_000).optional(),
  /** The cap on stored dead letters, past which the oldest are deleted. Default 256 MiB. */
  maxDeadLetterBytes: z
    .int()
    .min(2 ** 16)
    .default(2 ** 28),
  /** Generates the input for `--simulate`. */
  simulate: z.custom<Simulator>((given) => typeof (given as Simulator)?.start === 'function').optional(),
});

export type LogOptions = z.input<typeof logOptions>;
export type SourceOptions = z.input<typeof sourceOptions>;
export type OperatorOptions = z.input<typeof operatorOptions>;
export type SinkOptions = z.input<typeof sinkOptions>;
export type TopologyOptions = z.input<typeof topologyOptions>;
