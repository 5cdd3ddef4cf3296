// What `peek --record` writes and `feed` replays: a line that gives the version, then one JSON object a message.
import { isUtf8 } from 'node:buffer';
import { closeSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { codeOf, FreshetError } from '../../platform/errors.js';

const HEADER = '{"freshetRecording":1}';

export interface Recorded {
  /** When the message arrived, in ms since the epoch. */
  time: number;
  topic: string;
  payload: Uint8Array | string;
}

const about = { time: z.number(), topic: z.string() };
const schema = z.union([
  z.object({ ...about, text: z.string() }),
  z.object({ ...about, base64: z.base64() }),
]);

export function isRecordingHeader(line: string): boolean {
  const version = /^\{\s*"freshetRecording":\s*(\d+)\s*\}\s*$/.exec(line)?.[1];
  if (version === undefined || version === '1') return version === '1';
  throw new FreshetError(`the recording has version ${version}, which needs a newer Freshet`);
}

function toRecordingLine({ time, topic, payload }: Recorded): string {
  const bytes = Buffer.from(payload);
  const content = isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString('base64') };
  return JSON.stringify({ time, topic, ...content });
}

/** Returns `undefined` for a damaged line. */
export function fromRecordingLine(line: string): Recorded | undefined {
  try {
    const { time, topic, ...content } = schema.parse(JSON.parse(line));
    return { time, topic, payload: 'text' in content ? content.text : Buffer.from(content.base64, 'base64') };
  } catch {
    return undefined;
  }
}

/** Writes each message at once, so that a recording is whole however the process ends. */
export class Recorder {
  private readonly descriptor: number;
  private isEmpty = true;

  constructor(private readonly file: string) {
    try {
      this.descriptor = openSync(file, 'wx');
    } catch (error) {
      throw codeOf(error) === 'EEXIST' ? new FreshetError(`${file} exists: choose another name`) : error;
    }
  }

  add(message: Recorded): void {
    writeFileSync(this.descriptor, `${this.isEmpty ? `${HEADER}\n` : ''}${toRecordingLine(message)}\n`);
    this.isEmpty = false;
  }

  /** An empty recording is removed, so that the command can be typed again. */
  close(): void {
    closeSync(this.descriptor);
    if (this.isEmpty) rmSync(this.file, { force: true });
  }
}
