import { open, readdir, rename, rm, type FileHandle } from 'node:fs/promises';
import { join, parse, resolve } from 'node:path';
import { makeFolder, syncFolder } from 'freshet';

const NEWLINE = 0x0a;
const SCAN_BYTES = 65_536;

export interface Rotation {
  maxBytes: number;
  /** Full files to keep. Default: all. */
  keep?: number;
}

/**
 * A file of JSON lines with one writer. When `a.jsonl` is full it becomes `a.000001.jsonl`, and so on.
 * It is opened for each append, so another program may move it away at any time.
 */
export class LineFile {
  readonly path: string;

  constructor(
    path: string,
    private readonly rotation: Rotation,
    private readonly warn: (message: string) => void,
  ) {
    this.path = resolve(path);
  }

  /** Resolves once the lines are on the disk. After a failure, none of them is in the file. */
  async append(lines: readonly string[]): Promise<void> {
    const bytes = Buffer.from(lines.map((line) => `${line}\n`).join(''));
    while (!(await this.appendIfRoom(bytes))) await this.rotate();
  }

  private async appendIfRoom(bytes: Buffer): Promise<boolean> {
    const { dir } = parse(this.path);
    await makeFolder(dir);
    const file = await open(this.path, 'a+');
    try {
      const size = await this.mendEnd(file);
      if (size > 0 && size + bytes.length > this.rotation.maxBytes) return false;
      try {
        await file.appendFile(bytes);
        await file.datasync();
        if (size === 0) await syncFolder(dir);
      } catch (error) {
        await file.truncate(size);
        throw error;
      }
      return true;
    } finally {
      await file.close();
    }
  }

  /** Makes the file end with a whole line, and gives its size. A torn line was never acknowledged, so it comes again. */
  private async mendEnd(file: FileHandle): Promise<number> {
    const { size } = await file.stat();
    if (size === 0 || (await read(file, size - 1, size))[0] === NEWLINE) return size;

    const start = await startOfLastLine(file, size);
    if (isTorn(await read(file, start, size))) {
      await file.truncate(start);
      this.warn(`removed an unfinished last line of ${size - start} bytes from ${this.path}`);
    } else {
      await file.appendFile('\n');
    }
    await file.datasync();
    return (await file.stat()).size;
  }

  private async rotate(): Promise<void> {
    const { dir, name, ext } = parse(this.path);
    const numbered = (number: number): string => `${name}.${String(number).padStart(6, '0')}${ext}`;
    const numberOf = (file: string): number => parseInt(file.slice(name.length + 1), 10);
    const numbers = (await readdir(dir))
      .filter((file) => file === numbered(numberOf(file)))
      .map(numberOf)
      .sort((a, b) => a - b);
    const next = (numbers.at(-1) ?? 0) + 1;
    await rename(this.path, join(dir, numbered(next)));
    const { keep = Infinity } = this.rotation;
    for (const old of [...numbers, next].slice(0, -keep)) await rm(join(dir, numbered(old)), { force: true });
  }
}

async function read(file: FileHandle, from: number, to: number): Promise<Buffer> {
  return (await file.read(Buffer.alloc(to - from), 0, to - from, from)).buffer;
}

async function startOfLastLine(file: FileHandle, size: number): Promise<number> {
  for (let to = size; to > 0; to -= SCAN_BYTES) {
    const from = Math.max(0, to - SCAN_BYTES);
    const found = (await read(file, from, to)).lastIndexOf(NEWLINE);
    if (found >= 0) return from + found + 1;
  }
  return 0;
}

/** The start of one of our objects, or the zeros that a power cut can leave. Anything else is not ours to delete. */
function isTorn(line: Buffer): boolean {
  const text = line.toString();
  try {
    JSON.parse(text);
    return false;
  } catch {
    return text.startsWith('{') || text.startsWith('\0');
  }
}
