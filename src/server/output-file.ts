// What `freshet logs` shows: JSON lines in `output.jsonl`, which becomes `output.1.jsonl` when it is full.
import { appendFileSync, renameSync, statSync } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { oncePerTurn, pause, systemClock } from '../platform/clock.js';
import { codeOf } from '../platform/errors.js';
import type { Level } from '../platform/logger.js';
import { type JobFolder, pathIn } from './job-folder.js';

const FOLLOW_POLL_MS = 200;
const MAX_FILE_BYTES = 2 * 2 ** 20;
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

const outputFilesOf = (folder: JobFolder): { older: string; newer: string } => ({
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

/** Yields the kept lines, or the `last` of them. With `followUntil`, it goes on with new lines until that aborts. */
export async function* readOutput(
  folder: JobFolder,
  { last = Infinity, followUntil }: { last?: number; followUntil?: AbortSignal },
): AsyncGenerator<OutputLine[]> {
  const reader = new OutputReader(folder);
  try {
    const kept = await reader.read();
    yield kept.slice(Math.max(0, kept.length - last));
    while (followUntil && !followUntil.aborted) {
      await pause(systemClock, FOLLOW_POLL_MS, followUntil);
      yield await reader.read();
    }
  } finally {
    await reader.close();
  }
}

/** Keeps the file open, so that it can be read to its end after it has been renamed. */
class OutputReader {
  private file: FileHandle | undefined;
  private partial = Buffer.alloc(0);

  constructor(private readonly folder: JobFolder) {}

  /** The lines that have been written since the last call. */
  async read(): Promise<OutputLine[]> {
    const { older, newer } = outputFilesOf(this.folder);
    const [mine, latest] = await Promise.all([this.file?.stat(), stat(newer).catch(unlessAbsent)]);
    const parts = [this.partial, await this.file?.readFile()];
    for (const path of mine && mine.ino === latest?.ino ? [] : [older, newer]) {
      const found = await stat(path).catch(unlessAbsent);
      const next = found && found.ino !== mine?.ino ? await open(path).catch(unlessAbsent) : undefined;
      if (!next) continue;
      await this.close();
      this.file = next;
      parts.push(await next.readFile());
    }
    const bytes = Buffer.concat(parts.filter((part) => part !== undefined));
    const end = bytes.lastIndexOf('\n') + 1;
    this.partial = bytes.subarray(end);
    return bytes.toString('utf8', 0, end).split('\n').flatMap(parsed);
  }

  async close(): Promise<void> {
    await this.file?.close();
  }
}

function unlessAbsent(error: unknown): undefined {
  if (codeOf(error) !== 'ENOENT') throw error;
  return undefined;
}

/** A power cut or a full disk can leave a line unfinished. */
function parsed(line: string): OutputLine[] {
  try {
    return [JSON.parse(line) as OutputLine];
  } catch {
    return [];
  }
}
