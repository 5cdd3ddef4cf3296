import { join } from 'node:path';
import type { Delivery, SinkContext, SinkWriter } from 'freshet';
import { LineFile } from './line-file.js';
import { toJson } from './mapping.js';

const ROTATION = { maxBytes: 16 * 2 ** 20, keep: 3 };

/** Parallel instances must not share a file. */
export const instanceSuffix = ({ instance }: SinkContext): string => (instance === 0 ? '' : `-${instance}`);

/** Stands in for a sink under `--simulate`: what it would have sent goes to a file of the simulation's own. */
export function simulatedWriter<T>(
  ctx: SinkContext,
  destination: string,
  recordOf: (delivery: Delivery<T>) => object,
): SinkWriter<T> {
  const path = join(ctx.storeDir, 'sinks', ctx.topology, `${ctx.step}${instanceSuffix(ctx)}.jsonl`);
  const file = new LineFile(path, ROTATION, (message) => ctx.warn(message));
  ctx.warn(`simulated results go to ${file.path}, not to ${destination}`);
  return { write: async (batch) => file.append(batch.map((delivery) => toJson(recordOf(delivery)))) };
}
