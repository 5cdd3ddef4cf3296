// A live run describes itself in its folder, so that other commands can find its broker and dashboard.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { codeOf } from '../platform/errors.js';
import { dataDirFor } from '../api/simulated.js';
import { type JobFolder, pathIn } from './job-folder.js';

const FILE = 'run.json';

const schema = z.object({
  version: z.literal(1),
  topology: z.string(),
  startedAt: z.number(),
  pid: z.int().positive(),
  /** URLs, with no login. */
  broker: z.array(z.string()).min(1),
  /** The dashboard's URL. */
  http: z.string().optional(),
  /** The filters that the run reads, without the prefix of a simulated run. */
  inputs: z.array(z.string()).readonly(),
  simulated: z.boolean(),
});

export type RunRecord = z.output<typeof schema>;

/** Returns a function that removes the record. */
export function writeRunRecord(
  dataDir: string,
  topology: string,
  run: Omit<RunRecord, 'version' | 'topology' | 'startedAt'>,
): () => void {
  const folder = join(dataDirFor(dataDir, run.simulated), topology);
  const file = join(folder, FILE);
  const record: RunRecord = { version: 1, topology, startedAt: Date.now(), ...run };
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${file}.draft`, `${JSON.stringify(record, null, 2)}\n`);
  renameSync(`${file}.draft`, file);
  return () => rmSync(file, { force: true });
}

/** The newest run that is still alive. A run on real input comes before any simulated run. */
export function findRun(dataDir: string): RunRecord | undefined {
  return [...recordsIn(dataDir), ...recordsIn(dataDirFor(dataDir, true))]
    .filter(({ pid }) => isAlive(pid))
    .sort((a, b) => Number(a.simulated) - Number(b.simulated) || b.startedAt - a.startedAt)[0];
}

export function liveRunOf(folder: JobFolder): RunRecord | undefined {
  return recordIn(pathIn(folder)).find(({ pid }) => isAlive(pid));
}

function recordIn(folder: string): RunRecord[] {
  return orEmpty(() => [schema.parse(JSON.parse(readFileSync(join(folder, FILE), 'utf8')))]);
}

function recordsIn(folder: string): RunRecord[] {
  return orEmpty(() => readdirSync(folder)).flatMap((name) => recordIn(join(folder, name)));
}

/** A missing or unreadable record counts as no run. */
function orEmpty<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    return [];
  }
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}
