import { once } from 'node:events';
import { join } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { decode } from '../../platform/codec.js';
import { FreshetError } from '../../platform/errors.js';
import { printable } from '../../platform/logger.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { type LetterFilter, purgeLetters, selectLetters } from '../../stores/checkpoints/letter-reader.js';
import type { LetterFile } from '../../stores/checkpoints/letters.js';
import { CheckpointStore, peekManifest } from '../../stores/checkpoints/store.js';
import { lockFolder } from '../../platform/lock.js';
import type { StoredLetter } from '../../api/letter.js';
import { sendCommand } from '../control.js';
import { dataDirOption, integerIn, jsonOption, printJson } from '../flags.js';
import { liveRunOf } from '../../server/run-record.js';
import { openLastCheckpoints } from '../run/checkpoint-store.js';
import { findTopology, type StoredTopology } from '../stored-topology.js';
import { parseTime } from '../time-flag.js';

const MAX_SHOWN = 200;

interface Flags {
  dataDir: string;
  json?: boolean;
  step?: string[];
  id?: number[];
  from?: number;
  to?: number;
}

type Action = (place: StoredTopology, filter: LetterFilter, flags: Flags) => Promise<void>;

const warn = (message: string): void => console.error(`freshet: ${printable(message)}`);

const counted = (count: number): string => `${count} dead letter${count === 1 ? '' : 's'}`;

/** Spells out what JSON would lose or refuse. */
function forJson(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const given = this[name];
  if (given instanceof Uint8Array) return Buffer.from(given).toString('base64');
  if (given instanceof Map || given instanceof Set) return [...given];
  if (ArrayBuffer.isView(given)) return Array.from(given as Float64Array);
  if (typeof given === 'bigint' || (typeof given === 'number' && !Number.isFinite(given)))
    return String(given);
  return value;
}

function messageIn(value: unknown): { topic: string; payload: Uint8Array } | undefined {
  const { topic, payload } = Object(value) as Record<string, unknown>;
  return typeof topic === 'string' && payload instanceof Uint8Array ? { topic, payload } : undefined;
}

function asJson({ id, time, step, reason, key, origin, value: bytes }: StoredLetter): string {
  const value = decode(bytes) ?? null;
  const about = { id: String(id), time, step, reason, key, arrivedAt: Math.floor(origin.at) };
  return JSON.stringify({ ...about, ...(messageIn(value) ?? { value }) }, forJson);
}

function asText({ id, time, step, reason, value: bytes }: StoredLetter): string {
  const value = decode(bytes) ?? null;
  const message = messageIn(value);
  const content = message
    ? `${message.topic} ${Buffer.from(message.payload.subarray(0, MAX_SHOWN)).toString()}`
    : JSON.stringify(value, forJson);
  const shown = content.length > MAX_SHOWN ? `${content.slice(0, MAX_SHOWN)}…` : content;
  return printable(`${id}  ${new Date(time).toISOString()}  ${step}: ${reason}  ${shown}`);
}

const list: Action = async (place, filter, { json }) => {
  const blobs = await openLastCheckpoints(place);
  const latestIndex = async () => (await peekManifest(blobs))?.letters;
  const onDamage = ({ name, count }: LetterFile): void => {
    warn(`${name} is damaged or missing, so ${counted(count)} cannot be listed`);
    process.exitCode = 1;
  };
  let isEmpty = true;
  for await (const batch of selectLetters({ blobs, latestIndex, onDamage }, filter)) {
    isEmpty = false;
    if (!process.stdout.write(`${batch.map(json ? asJson : asText).join('\n')}\n`))
      await once(process.stdout, 'drain');
  }
  if (isEmpty && !json) console.error('No dead letters.');
};

const replay: Action = async (place, filter, { json }) => {
  const url = liveRunOf(place)?.http;
  if (!url) {
    throw new FreshetError(
      `"${place.name}" is not running, so nothing was replayed: start it, and run this again`,
    );
  }
  const { replayed, left } = await sendCommand(place, url, 'replayLetters', filter);
  if (json) printJson({ replayed, left });
  else console.log(`Replayed ${counted(replayed)}.`);
  for (const { count, reason } of left) warn(`${counted(count)} stayed: ${reason}`);
  if (left.length > 0) process.exitCode = 1;
};

async function purgeStopped(place: StoredTopology, filter: LetterFilter): Promise<{ purged: number }> {
  const unlock = lockFolder(join(place.dataDir, place.name), `"${place.name}"`);
  try {
    const blobs = await openLastCheckpoints(place);
    if (!(await peekManifest(blobs))?.letters?.files.length) return { purged: 0 };
    const store = await CheckpointStore.takeOver(blobs, randomName(systemRandom), warn);
    return { purged: await purgeLetters(store, filter) };
  } finally {
    unlock();
  }
}

const purge: Action = async (place, filter, { json }) => {
  const url = liveRunOf(place)?.http;
  const outcome = await (url ? sendCommand(place, url, 'purgeLetters', filter) : purgeStopped(place, filter));
  if (json) printJson(outcome);
  else console.log(`Purged ${counted(outcome.purged)}.`);
};

const repeatable =
  <T>(parse: (text: string) => T) =>
  (text: string, earlier: T[] = []): T[] => [...earlier, parse(text)];

function stepName(text: string): string {
  if (text === '') throw new InvalidArgumentError("Give a step's name.");
  return text;
}

export default function rejected(command: Command): void {
  command.description('List, replay or purge dead letters: the tuples that steps have rejected');
  const add = (name: string, description: string, action: Action): void => {
    command
      .command(name)
      .description(description)
      .argument('[name]', 'the topology, if the data directory holds several')
      .option('--step <step>', 'only those of this step (may be repeated)', repeatable(stepName))
      .option('--from <time>', 'only those rejected since then: ISO 8601, or a span such as 2h', parseTime)
      .option('--to <time>', 'only those rejected before then', parseTime)
      .option('--id <id>', 'only the one with this id (may be repeated)', repeatable(integerIn(0)))
      .addOption(dataDirOption())
      .addOption(jsonOption())
      .action((topology: string | undefined, flags: Flags) => {
        const { step: steps, id: ids, from, to } = flags;
        return action(findTopology(flags.dataDir, topology), { steps, ids, from, to }, flags);
      });
  };
  add('list', 'Print dead letters, oldest first', list);
  add('replay', 'Hand dead letters again to the steps that rejected them, in a live run', replay);
  add('purge', 'Delete dead letters', purge);
}
