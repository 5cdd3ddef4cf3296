// Turns bytes into text. A byte order mark gives the encoding, or else the caller does. The default is UTF-8.
import { createReadStream } from 'node:fs';
import { createRequire } from 'node:module';
import type * as Encodings from '@exodus/bytes/encoding.js';
import { codeOf, FreshetError, messageOf, Rejection } from './errors.js';

/** Keeps a file without line breaks from filling the memory. */
const MAX_LINE_LENGTH = 2 ** 24;
const LINE_END = /\r\n?|\n/;
const REPLACEMENT_CHARACTER = '\ufffd';
const UTF_8 = new TextDecoder('utf-8', { fatal: true });

let loaded: typeof Encodings | undefined;

/** Loaded on first use, which a run that reads only UTF-8 never reaches. Node 20 gets Windows-1252 wrong. */
const encodings = (): typeof Encodings =>
  (loaded ??= createRequire(import.meta.url)('@exodus/bytes/encoding.js') as typeof Encodings);

/** Whether `label` names an encoding of the WHATWG Encoding Standard, as `windows-1252` and `shift_jis` do. */
export function isEncoding(label: string): boolean {
  return (encodings().normalizeEncoding(label) ?? 'replacement') !== 'replacement';
}

/** Returns the decoder for a text that begins with `start`. It throws for bytes that are not valid. */
function decoderFor(start: Uint8Array, label = 'utf-8'): typeof UTF_8 {
  // Node's own decoder saves each process 8 MB. It cannot follow a mark of UTF-16, which starts with FE or FF.
  if (label === 'utf-8' && (start[0] ?? 0) < 0xfe) return UTF_8;
  if (!isEncoding(label))
    throw new FreshetError(`unknown encoding "${label}": try utf-8, utf-16le, windows-1252 or shift_jis`);
  const { getBOMEncoding, TextDecoder } = encodings();
  return new TextDecoder(getBOMEncoding(start) ?? label, { fatal: true });
}

/** Thrown for bytes that are not text in their encoding. `problem` is the message without its advice. */
class InvalidText extends Rejection {
  readonly problem: string;

  constructor(encoding: string, line?: number) {
    const problem = `${line ? `line ${line} is ` : ''}not valid ${encoding.toUpperCase()} text`;
    super(`${problem}: if it is in another encoding, such as windows-1252, name that in the encoding option`);
    this.problem = problem;
  }
}

/** Decodes `bytes` by their byte order mark, or else as `encoding`. Throws `Rejection` if they are not valid text. */
export function decodeText(bytes: Uint8Array, encoding?: string): string {
  const decoder = decoderFor(bytes, encoding);
  try {
    return decoder.decode(bytes);
  } catch {
    const lines = new (encodings().TextDecoder)(decoder.encoding).decode(bytes).trimEnd().split(LINE_END);
    const line = lines.findIndex((text) => text.includes(REPLACEMENT_CHARACTER)) + 1;
    throw new InvalidText(decoder.encoding, lines.length > 1 ? line : undefined);
  }
}

/** Decodes a file that has no `encoding` option. */
export function decodeUnicode(bytes: Uint8Array): string {
  try {
    return decodeText(bytes);
  } catch (error) {
    throw error instanceof InvalidText ? new FreshetError(`${error.problem}: save it as UTF-8`) : error;
  }
}

export interface Line {
  /** From 1. Blank lines are counted, and given. */
  number: number;
  /** Without its line end. */
  text: string;
  /** The line was over 16 Mi characters long, and `text` is only its start. */
  truncated: boolean;
}

/**
 * Streams the lines of a file, or of standard input for `-`. They may end in LF, CRLF or CR.
 * A line that is not valid text goes to `onInvalid`. Without that, it fails the stream after the last line.
 */
export async function* readLines(
  path: string,
  encoding?: string,
  onInvalid?: (problem: string) => void,
): AsyncGenerator<Line> {
  let decoder: LineDecoder | undefined;
  let number = 0;
  let pending = '';
  let endedInCr = false;
  let firstProblem: string | undefined;
  let skipped = 0;
  const take = (): Line | undefined => {
    const truncated = pending.length > MAX_LINE_LENGTH;
    const text = decoder!.line(pending.slice(0, MAX_LINE_LENGTH));
    number++;
    pending = '';
    if (text !== undefined || truncated) return { number, text: text ?? '', truncated };
    const { message } = new InvalidText(decoder!.encoding, number);
    firstProblem ??= message;
    skipped++;
    onInvalid?.(message);
    return undefined;
  };

  for await (const chunk of withWholeMark(readChunks(path))) {
    decoder ??= lineDecoderFor(decoderFor(chunk, encoding));
    const text = decoder.chunk(chunk);
    if (text === '') continue;
    const pieces = text.slice(endedInCr && text.startsWith('\n') ? 1 : 0).split(LINE_END);
    endedInCr = text.endsWith('\r');
    for (const [index, piece] of pieces.entries()) {
      const line = index > 0 && take();
      if (line) yield line;
      if (pending.length <= MAX_LINE_LENGTH) pending += piece;
    }
  }
  pending += decoder?.chunk() ?? '';
  const last = pending !== '' && take();
  if (last) yield last;
  if (firstProblem && !onInvalid)
    throw new FreshetError(`${path}: ${firstProblem} (skipped ${skipped} of ${number} lines)`);
}

/** Decodes in two stages: enough of each chunk to find the line ends, then the rest of each line. */
interface LineDecoder {
  encoding: string;
  /** Is given no bytes at the end of the input. */
  chunk(bytes?: Buffer): string;
  /** Gives `undefined` for a line that is not valid text. */
  line(text: string): string | undefined;
}

function lineDecoderFor(decoder: typeof UTF_8): LineDecoder {
  const { encoding } = decoder;
  if (encoding.startsWith('utf-16')) {
    const lenient = new (encodings().TextDecoder)(encoding);
    return {
      encoding,
      chunk: (bytes) => lenient.decode(bytes, { stream: bytes !== undefined }),
      line: (text) => (text.includes(REPLACEMENT_CHARACTER) ? undefined : text),
    };
  }
  // Every other encoding ends its lines as ASCII does, so a bad line cannot spoil its neighbours.
  return {
    encoding,
    chunk: (bytes) => bytes?.toString('latin1') ?? '',
    line(text) {
      try {
        return decoder.decode(Buffer.from(text, 'latin1'));
      } catch {
        return undefined;
      }
    },
  };
}

/** Holds back the first bytes of a slow pipe while they may be part of a byte order mark. */
async function* withWholeMark(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let start: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes: Buffer = start ? Buffer.concat([start, chunk]) : chunk;
    start = start && bytes.length < 3 && !bytes.includes('\n') ? bytes : undefined;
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
