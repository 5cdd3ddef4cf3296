// The limits on a node's settings, in a cluster file and in flags alike.
import { InvalidArgumentError } from 'commander';
import { z } from 'zod';

const percentage = z.number().gt(0).max(100);

export const nodeSettings = z.strictObject({
  timeoutMs: z.int().min(500).max(3_600_000).optional(),
  compress: z.boolean().optional(),
  cpuThreshold: percentage.optional(),
  ramThreshold: percentage.optional(),
  uplinkMbps: z.number().positive().optional(),
  uplinks: z.int().min(1).optional(),
});

/** Parses the flag of a setting that is a number. */
export function numericSetting(name: keyof typeof nodeSettings.shape): (text: string) => number {
  return (text) => {
    const value = text.trim() === '' ? NaN : Number(text);
    const [issue] = nodeSettings.shape[name].safeParse(value).error?.issues ?? [];
    if (issue) throw new InvalidArgumentError(`${issue.message}.`);
    return value;
  };
}
