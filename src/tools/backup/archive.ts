// A backup is a gzipped tar archive of regular files. Format 1 has these entries, in this order:
//
//   freshet-backup.json   the `BackupManifest`
//   data/PATH             each file of the data directory
//   sha256                in hex, over the name, mode, size and content of every entry before it
//
// Both directions stream, and keep nothing in memory for each entry.
import { createHash, type Hash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { text } from 'node:stream/consumers';
import { constants, createGunzip, createGzip } from 'node:zlib';
import { extract, pack } from 'tar-stream';
import { z } from 'zod';
import { FreshetError, messageOf } from '../../platform/errors.js';

const FORMAT = 1;
const MANIFEST = 'freshet-backup.json';
const DATA = 'data/';
const CHECKSUM = 'sha256';
const MAX_MANIFEST_BYTES = 2 ** 20;

const manifestSchema = z.object({
  /** When the backup began, in ms since 1970. */
  time: z.number(),
  release: z.string(),
  host: z.string(),
  dataDir: z.string(),
  /** What the user must know about this backup, such as what it lacks. */
  warnings: z.array(z.string()),
});

export type BackupManifest = z.output<typeof manifestSchema>;

export interface ArchivedFile {
  /** Within the data directory, with `/` between folders. */
  path: string;
  mode: number;
  mtime: Date;
  size: number;
  content: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

function textFile(path: string, content: string): ArchivedFile {
  const bytes = Buffer.from(content);
  return { path, mode: 0o600, mtime: new Date(), size: bytes.length, content: [bytes] };
}

async function* hashed({ path, mode, size, content }: ArchivedFile, hash: Hash): AsyncGenerator<Uint8Array> {
  hash.update(JSON.stringify([path, mode, size]));
  for await (const chunk of content) {
    hash.update(chunk);
    yield chunk;
  }
}

/** Creates the file, readable by its owner alone, and syncs it. */
export async function writeArchive(
  path: string,
  manifest: BackupManifest,
  files: Iterable<ArchivedFile>,
  signal?: AbortSignal,
): Promise<void> {
  const [tar, hash] = [pack(), createHash('sha256')];
  const add = (file: ArchivedFile): Promise<void> => {
    const { path: name, mode, mtime, size } = file;
    return pipeline(hashed(file, hash), asNodeStream(tar.entry({ name, mode, mtime, size })));
  };
  const addAll = async (): Promise<void> => {
    await add(textFile(MANIFEST, `${JSON.stringify({ format: FORMAT, ...manifest }, null, 2)}\n`));
    for (const file of files) await add({ ...file, path: DATA + file.path });
    await add(textFile(CHECKSUM, hash.copy().digest('hex')));
    tar.finalize();
  };
  const adding = addAll().catch((error: Error) => tar.destroy(error));
  // The fastest level, since the backup shares its machine with the stream.
  const gzip = createGzip({ level: constants.Z_BEST_SPEED });
  const out = createWriteStream(path, { flags: 'wx', mode: 0o600, flush: true });
  await pipeline(asNodeStream(tar), gzip, out, { signal }).finally(() => adding);
}

/**
 * Hands each file to `receive`, which must read its content. The files are known to be intact only once this resolves.
 * No path leads out of the data directory.
 */
export async function readArchive(
  path: string,
  receive: (file: ArchivedFile) => Promise<void>,
  signal?: AbortSignal,
): Promise<BackupManifest> {
  const [tar, hash] = [extract(), createHash('sha256')];
  let manifest: BackupManifest | undefined;
  let isVerified = false;
  const readAll = async (): Promise<void> => {
    for await (const entry of tar) {
      const { name, type, mode, mtime, size } = entry.header;
      const file = { path: name, mode, mtime, size, content: entry as AsyncIterable<Uint8Array> };
      const isSmall = size <= MAX_MANIFEST_BYTES;
      if (type !== 'file' || isVerified) throw unexpected(name);
      if (!manifest) {
        if (name !== MANIFEST || !isSmall) throw new Error(`it does not begin with ${MANIFEST}`);
        manifest = parseManifest(path, await text(hashed(file, hash)));
      } else if (name === CHECKSUM && isSmall) {
        if ((await text(file.content)) !== hash.digest('hex')) throw new Error('its checksum is wrong');
        isVerified = true;
      } else {
        if (!name.startsWith(DATA) || !staysInside(name)) throw unexpected(name);
        await receive({ ...file, path: name.slice(DATA.length), content: hashed(file, hash) });
      }
    }
    if (!isVerified) throw new Error('it ends before its checksum');
  };

  const [piped, read] = await Promise.allSettled([
    pipeline(createReadStream(path), createGunzip(), asNodeStream(tar), { signal }),
    readAll(),
  ]);
  // A failure of either side ends the other, and the reading side sees the first cause.
  const failure = [read, piped].find((outcome) => outcome.status === 'rejected');
  if (!failure) return manifest!;
  signal?.throwIfAborted();
  const error = failure.reason as Error;
  if (error instanceof FreshetError || 'syscall' in error) throw error;
  const what = manifest ? 'is damaged or incomplete' : 'is not a Freshet backup, or is damaged';
  throw new FreshetError(`${path} ${what}: ${messageOf(error)}`);
}

function parseManifest(path: string, json: string): BackupManifest {
  const { format, ...rest } = z.looseObject({ format: z.int() }).parse(JSON.parse(json));
  if (format > FORMAT) throw new FreshetError(`${path} has format ${format}, which needs a newer Freshet`);
  return manifestSchema.parse(rest);
}

const unexpected = (name: string): Error =>
  new Error(`it holds the unexpected entry ${JSON.stringify(name)}`);

/** Windows also takes a backslash for a separator. */
const staysInside = (name: string): boolean =>
  !name.includes('\0') && name.split(/[/\\]/).every((part) => !['', '.', '..'].includes(part));

/** tar-stream's streams work with Node's, but their types differ. */
const asNodeStream = (stream: unknown): NodeJS.ReadWriteStream => stream as NodeJS.ReadWriteStream;
