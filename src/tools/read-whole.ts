import { readChunks } from '../platform/text.js';

/** Reads a file, or `-` for standard input. Reading stops once past `maxBytes`, so check the result's length. */
export async function readWhole(path: string, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readChunks(path)) {
    chunks.push(chunk);
    if ((size += chunk.length) > maxBytes) break;
  }
  return Buffer.concat(chunks);
}
