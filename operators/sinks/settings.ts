// A topology is sent to every node, so it says where a secret is, and the node that needs it reads it.
import { readFile } from 'node:fs/promises';
import { z } from 'freshet';

export const secret = z.union(
  [z.strictObject({ env: z.string().min(1) }), z.strictObject({ file: z.string().min(1) })],
  'a secret is { env: NAME } or { file: PATH }',
);

/** Text that may be a secret. */
export const setting = z.union([z.string().min(1), secret], 'expected text, { env: NAME } or { file: PATH }');

export async function readSetting(given: z.output<typeof setting>): Promise<string> {
  if (typeof given === 'string') return given;
  const text = ('env' in given ? process.env[given.env] : await readFile(given.file, 'utf8'))?.trim();
  if (text) return text;
  throw new Error(
    'env' in given ? `the variable ${given.env} is not set on this node` : `${given.file} is empty`,
  );
}
