// A live job describes itself in its folder, so that other commands can find its broker and its HTTP routes.
// So does `serve`, in the server's folder.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { replaceFileSync } from '../platform/files.js';
import { lockHolder } from '../platform/lock.js';
import { dataDirFor } from '../api/simulated.js';
import { type JobFolder, partsOfName, pathIn, SERVER_FOLDER } from './job-folder.js';

const FILE = 'run.json';

const schema = z.object({
  version: z.literal(1),
  topology: z.string(),
  startedAt: z.number(),
  pid: z.int().positive(),
  /** URLs, with no login. */
  broker: z.array(z.string()).min(1),
  /** The URL that the job's routes are below. */
  http: z.string().optional(),
  /** The filters that the run reads, without the prefix of a simulated run. */
  inputs: z.array(z.string()).readonly(),
  simulated: z.boolean(),
  /** Says that the server is a standby, and names its leader. */
  standby: z.string().optional(),
});

export type RunRecord = z.output<typeof schema>;

/** Returns a function that removes the record. */
export function writeRunRecord(
  dataDir: string,
  topology: string,
  run: Omit<RunRecord, 'version' | 'topology' | 'startedAt'>,
): () => void {
  const file = join(dataDirFor(dataDir, run.simulated), topology, FILE);
  const record: RunRecord = { version: 1, topology, startedAt: Date.now(), ...run };
  replaceFileSync(file, `${JSON.stringify(record, null, 2)}\n`);
  return () => rmSync(file, { force: true });
}

export const tokenFileOf = (folder: JobFolder): string => pathIn(folder, 'control.token');

/** Writes the record, and the token that commands need. Returns a function that removes both. */
export function announce(
  folder: JobFolder,
  token: string,
  run: Pick<RunRecord, 'broker' | 'http' | 'inputs' | 'standby'>,
): () => void {
  const { topology, simulated } = partsOfName(folder.name);
  replaceFileSync(tokenFileOf(folder), token, { mode: 0o600 });
  const removeRecord = writeRunRecord(folder.dataDir, topology, { ...run, pid: process.pid, simulated });
  return () => {
    removeRecord();
    rmSync(tokenFileOf(folder), { force: true });
  };
}

/**
 * The newest run that is still alive. A run on real input comes before any simulated run, and both before a server
 * with no topology. The topologies of one server count as one run, which reads the inputs of them all.
 */
export function findRun(dataDir: string): RunRecord | undefined {
  const rankOf = ({ topology, simulated }: RunRecord): number =>
    topology === SERVER_FOLDER ? 2 : +simulated;
  const live = [...liveRecordsIn(dataDir), ...liveRecordsIn(dataDirFor(dataDir, true))].sort(
    (a, b) => rankOf(a) - rankOf(b) || b.startedAt - a.startedAt,
  );
  const [first] = live;
  if (!first) return undefined;
  const together = live.filter((run) => run.pid === first.pid && rankOf(run) === rankOf(first));
  const inputs = [...new Set(together.flatMap((run) => run.inputs))];
  return { ...first, topology: together.length > 1 ? 'the server' : first.topology, inputs };
}

export const liveRunOf = (folder: JobFolder): RunRecord | undefined => liveRecordIn(pathIn(folder))[0];

/** The lock tells a live process from a later one with the same pid, as after a power cut. */
function liveRecordIn(folder: string): RunRecord[] {
  const records = orEmpty(() => [schema.parse(JSON.parse(readFileSync(join(folder, FILE), 'utf8')))]);
  return records.filter(({ pid }) => pid === lockHolder(folder));
}

function liveRecordsIn(folder: string): RunRecord[] {
  return orEmpty(() => readdirSync(folder)).flatMap((name) => liveRecordIn(join(folder, name)));
}

/** A missing or unreadable record counts as no run. */
function orEmpty<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    return [];
  }
}
