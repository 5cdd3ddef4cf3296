// Text as editors, spreadsheets and shells save it.
import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { codeOf, FreshetError, messageOf } from './errors.js';

/** How much of a text without a byte order mark is looked at to tell UTF-16. */
const SAMPLE_BYTES = 512;
/** Keeps a file without line breaks from filling the memory. */
const MAX_LINE_LENGTH = 2 ** 24;
const BYTE_ORDER_MARK = 0xfeff;

/** Decodes UTF-8 or UTF-16, with or without a byte order mark. What is neither is read as Windows-1252. */
export function decodeText(bytes: Uint8Array): string {
  const buffer = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const utf16 = detectUtf16(buffer);
  return utf16 ? new TextDecoder(utf16).decode(buffer) : decodeNarrow(buffer);
}

function decodeNarrow(bytes: Buffer): string {
  if (!isUtf8(bytes)) {
    // Without `stream`, some releases of Node take a short cut that reads this encoding as Latin-1.
    return new TextDecoder('windows-1252').decode(bytes, { stream: true });
  }
  const text = bytes.toString();
  return text.charCodeAt(0) === BYTE_ORDER_MARK ? text.slice(1) : text;
}

/** Without a mark, UTF-16 shows in its ASCII characters: their zero bytes all fall on one side. */
function detectUtf16(bytes: Buffer): 'utf-16le' | 'utf-16be' | undefined {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  if (!bytes.includes(0)) return undefined;

  let end = Math.min(bytes.length, SAMPLE_BYTES);
  // Devices pad their messages with zeros.
  while (end > 0 && bytes[end - 1] === 0) end--;
  let little = 0;
  let big = 0;
  for (let i = 0; i + 1 < end; i += 2) {
    if (bytes[i + 1] === 0) little++;
    if (bytes[i] === 0) big++;
  }
  if (Math.abs(little - big) * 8 <= end) return undefined;
  return little > big ? 'utf-16le' : 'utf-16be';
}

export interface Line {
  /** From 1. Blank lines are counted, and given. */
  number: number;
  /** Without its line end. */
  text: string;
  /** The line was over 16 Mi characters long, and `text` is only its start. */
  truncated: boolean;
}

/** Streams the lines of a file, or of standard input for `-`. They may end in LF, CRLF or CR. */
export async function* readLines(path: string): AsyncGenerator<Line> {
  let decoder: LineDecoder | undefined;
  let number = 0;
  let pending = '';
  let endedInCr = false;
  const take = (): Line => {
    const text = decoder?.line(pending.slice(0, MAX_LINE_LENGTH)) ?? '';
    const line = { number: ++number, text, truncated: pending.length > MAX_LINE_LENGTH };
    pending = '';
    return line;
  };

  for await (const chunk of withWholeStart(readChunks(path))) {
    decoder ??= lineDecoderFor(chunk);
    const text = decoder.chunk(chunk);
    if (text === '') continue;
    const pieces = text.slice(endedInCr && text.startsWith('\n') ? 1 : 0).split(/\r\n?|\n/);
    endedInCr = text.endsWith('\r');
    for (const [index, piece] of pieces.entries()) {
      if (index > 0) yield take();
      if (pending.length <= MAX_LINE_LENGTH) pending += piece;
    }
  }
  if (pending !== '') yield take();
}

/** Decodes in two stages: enough of each chunk to find the line ends, then the rest of each line. */
interface LineDecoder {
  chunk(bytes: Buffer): string;
  line(text: string): string;
}

function lineDecoderFor(start: Buffer): LineDecoder {
  const utf16 = detectUtf16(start);
  if (utf16) {
    const decoder = new TextDecoder(utf16);
    return { chunk: (bytes) => decoder.decode(bytes, { stream: true }), line: (text) => text };
  }
  // Line by line, so that one which is not UTF-8 does not change how its neighbours are read.
  return {
    chunk: (bytes) => bytes.toString('latin1'),
    line: (text) => (/[\x80-\xff]/.test(text) ? decodeNarrow(Buffer.from(text, 'latin1')) : text),
  };
}

/** Holds back the first bytes of a slow pipe until there are enough to tell the encoding. */
async function* withWholeStart(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let start: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes: Buffer = start ? Buffer.concat([start, chunk]) : chunk;
    start = start && bytes.length < SAMPLE_BYTES && !bytes.includes('\n') ? bytes : undefined;
    if (!start) yield bytes;
  }
  if (start) yield start;
}

const READ_FAILURES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
};

/** Streams the bytes of a file, or of standard input for `-`. */
export async function* readChunks(path: string): AsyncGenerator<Buffer> {
  try {
    yield* (path === '-' ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>;
  } catch (error) {
    throw new FreshetError(`cannot read ${path}: ${READ_FAILURES[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
}
