// The file beside a persistent session's log, format 1: crc32 of the rest (4) | version (1) | JSON.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { codeOf, FreshetError } from '../../platform/errors.js';
import { replaceFileSync } from '../../platform/files.js';

const NAME = 'session';
const FORMAT = 1;

export interface SessionRecord {
  clientId: string;
  subscriptions: [filter: string, qos: number][];
  /** What is added to a new message's position to give its packet id. */
  idOffset: number;
  /** It is known to have been the session of one of this topology's sources. */
  ofSource: boolean;
}

/** Gives `undefined` if the file is missing or damaged. */
export function readSessionFile(folder: string): SessionRecord | undefined {
  let bytes: Buffer;
  try {
    bytes = readFileSync(join(folder, NAME));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
  if (bytes.length < 5 || bytes.readUInt32LE() !== crc32(bytes.subarray(4))) return undefined;
  if (bytes[4] !== FORMAT)
    throw new FreshetError(`${folder} has session format ${bytes[4]}, which needs a newer Freshet`);
  return JSON.parse(bytes.toString('utf8', 5)) as SessionRecord;
}

export function writeSessionFile(folder: string, record: SessionRecord): void {
  const bytes = Buffer.concat([Buffer.alloc(5, FORMAT), Buffer.from(JSON.stringify(record))]);
  bytes.writeUInt32LE(crc32(bytes.subarray(4)));
  replaceFileSync(join(folder, NAME), bytes);
}
