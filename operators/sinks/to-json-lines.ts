import { join, parse } from 'node:path';
import { declarePart, z, type OptionsOf, type SinkSpec } from 'freshet';
import { LineFile } from './line-file.js';
import { toJson, withId } from './mapping.js';
import { instanceSuffix, simulatedWriter } from './simulated.js';

export const declaration = declarePart({
  name: 'toJsonLines',
  summary: 'Appends each result to a file as one line of JSON, with its `id` first.',
  options: z.strictObject({
    path: z.string().min(1).describe('The file, on the node that runs the sink. Missing folders are made'),
    maxBytes: z
      .int()
      .positive()
      .default(64 * 2 ** 20)
      .describe('Start a new file in place of growing past this'),
    keep: z.int().positive().optional().describe('How many full files to keep. Default: all'),
  }),
});

export function toJsonLines<T>(options: OptionsOf<typeof declaration>) {
  return declaration.sink(options, (o): SinkSpec<T> => ({
    maxBatch: 5_000,
    // A write to a disk cannot be called off, and a second one beside it would repeat its lines.
    timeoutMs: Infinity,
    open(ctx) {
      if (ctx.simulated) return simulatedWriter(ctx, o.path, withId);
      const { dir, name, ext } = parse(o.path);
      const file = new LineFile(join(dir, name + instanceSuffix(ctx) + ext), o, (message) =>
        ctx.warn(message),
      );
      return { write: async (batch) => file.append(batch.map((delivery) => toJson(withId(delivery)))) };
    },
  }));
}
