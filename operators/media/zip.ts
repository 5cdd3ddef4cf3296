import { declarePart, emitEach, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import { distinctNames, uniqueStem } from 'freshet/formats';
import { merge, type OperatorFunction } from 'rxjs';
import type { NamedBytes } from '../reading.js';
import { checkSize, MIB } from './limits.js';

const MAX_ENTRY_BYTES = 32 * MIB;
/** An archive is closed early at this size, which bounds the state. */
const FULL_BYTES = 16 * MIB;
/** Zip stores local time. A fixed date makes an archive the same on every node. */
const ENTRY_TIME = new Date(2000, 0, 1, 12);

export const declaration = declarePart({
  name: 'zip',
  summary:
    'Collects files, for each key, into a zip archive. It only stores them: follow it with `compress`.',
  options: z.strictObject({
    count: z.int().min(1).max(10_000).default(10).describe('Files in a full archive. 16 MiB also fills one.'),
    maxWaitMs: z
      .int()
      .min(1)
      .default(60_000)
      .describe('An archive is closed this long after its first file.'),
  }),
});

type Options = z.output<typeof declaration.options>;

interface OpenArchive {
  entries: NamedBytes[];
  bytes: number;
}

let fflate: typeof import('fflate');

function pack(entries: NamedBytes[]): Uint8Array {
  const distinct = distinctNames();
  const files = Object.fromEntries(entries.map(({ name, bytes }) => [distinct(name), bytes]));
  return fflate.zipSync(files, { level: 0, mtime: ENTRY_TIME });
}

function collect(
  ctx: OperatorContext<OpenArchive>,
  options: Options,
): OperatorFunction<NamedBytes, NamedBytes> {
  function close({ entries }: OpenArchive): NamedBytes {
    ctx.state.delete();
    return { name: `${uniqueStem(ctx.step, ctx.now, ctx.id())}.zip`, bytes: pack(entries) };
  }

  const onFile = emitEach<NamedBytes, NamedBytes>((file, emit) => {
    checkSize(file, MAX_ENTRY_BYTES);
    const archive = ctx.state.get() ?? { entries: [], bytes: 0 };
    archive.entries.push({ name: String(file.name), bytes: file.bytes });
    archive.bytes += file.bytes.length;
    if (archive.entries.length >= options.count || archive.bytes >= FULL_BYTES) return emit(close(archive));
    ctx.state.set(archive);
    if (archive.entries.length === 1) ctx.state.wakeAt(ctx.now + options.maxWaitMs);
  });

  const onTimer = emitEach<number, NamedBytes>((_time, emit) => {
    const archive = ctx.state.get();
    if (archive) emit(close(archive));
  });

  return (files) => merge(onFile(files), onTimer(ctx.wakes));
}

export function zip(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<NamedBytes, NamedBytes, OpenArchive> => ({
    state: { timers: true, bytesOf: ({ bytes }) => bytes },
    implementations: {
      fflate: { load: async () => (fflate = await import('fflate')), build: (ctx) => collect(ctx, o) },
    },
  }));
}
