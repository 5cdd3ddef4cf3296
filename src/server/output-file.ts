// What `freshet logs` shows: JSON lines in `output.jsonl`, which becomes `output.1.jsonl` when it is full.
import { appendFileSync, renameSync, statSync } from 'node:fs';
import { oncePerTurn, systemClock } from '../platform/clock.js';
import type { Level } from '../platform/logger.js';
import { type JobFolder, pathIn } from './job-folder.js';

export const MAX_FILE_BYTES = 2 * 2 ** 20;
const MAX_MESSAGE_CHARS = 16_384;

/** A message of Freshet's, or a line that a topology's code has printed. */
export interface OutputLine {
  /** ISO 8601. */
  time: string;
  level: Level;
  message: string;
  topology?: string;
  /** Present if the line was printed. */
  stream?: 'stdout' | 'stderr';
}

export const outputFilesOf = (folder: JobFolder): { older: string; newer: string } => ({
  older: pathIn(folder, 'output.1.jsonl'),
  newer: pathIn(folder, 'output.jsonl'),
});

export class OutputFile {
  private unwritten = '';
  private readonly flushSoon = oncePerTurn(systemClock, () => this.flush());

  constructor(private readonly folder: JobFolder) {}

  append(line: OutputLine): void {
    const { message } = line;
    const kept = message.length > MAX_MESSAGE_CHARS ? `${message.slice(0, MAX_MESSAGE_CHARS)}…` : message;
    this.unwritten += `${JSON.stringify({ ...line, message: kept })}\n`;
    if (this.unwritten.length > MAX_MESSAGE_CHARS) this.flush();
    else this.flushSoon();
  }

  flush(): void {
    const { older, newer } = outputFilesOf(this.folder);
    const bytes = Buffer.from(this.unwritten);
    this.unwritten = '';
    if (bytes.length === 0) return;
    try {
      const size = statSync(newer, { throwIfNoEntry: false })?.size ?? 0;
      if (size + bytes.length > MAX_FILE_BYTES) renameSync(newer, older);
      appendFileSync(newer, bytes, { mode: 0o600 });
    } catch {
      // A full disk must not fail the job. The line has also gone to the process's own output.
    }
  }
}
