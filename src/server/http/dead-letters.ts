// The routes that read dead letters. They read the last checkpoint, so they also answer for a stopped topology.
import { resolve } from 'node:path';
import type { StoredLetter } from '../../api/letter.js';
import { spellOut } from '../../formats/readable-json.js';
import { sum } from '../../platform/collections.js';
import { keyText } from '../../state/query/key-text.js';
import { CorruptFile } from '../../stores/checkpoints/format.js';
import { kindOfReason, type LetterGroup, LetterGroups } from '../../stores/checkpoints/letter-groups.js';
import { selectLetters } from '../../stores/checkpoints/letter-reader.js';
import { type LetterFile, readLetters } from '../../stores/checkpoints/letters.js';
import { peekManifest } from '../../stores/checkpoints/store.js';
import type { Job } from '../job/job.js';
import { valueOfLetter } from '../letter-value.js';
import { tokenFileOf } from '../run-record.js';
import { json, plain, type Reply } from './reply.js';
import type { RouteRequest, Routes } from './routes.js';

const PAGE = { groups: 50, letters: 20 };
/** How much of a payload an answer in JSON holds. */
const PAYLOAD_BYTES = { listed: 256, opened: 2 ** 18 };

export interface GroupPage {
  groups: LetterGroup[];
  /** Of all pages. */
  groupCount: number;
  count: number;
  /** The `offset` of the next page, if there is one. */
  next?: number;
  /** Where the token for a replay or a purge is, on the server's machine. */
  tokenFile: string;
}

export interface ShownLetter extends Pick<StoredLetter, 'id' | 'time' | 'step' | 'reason' | 'key'> {
  topic?: string;
  /** Base64 of the payload's start. A tuple that is no message is given as JSON. */
  payload: string;
  /** The size of the whole payload. */
  bytes: number;
}

export interface LetterPage {
  /** Newest first. */
  letters: ShownLetter[];
  hasMore: boolean;
}

const remembered = new WeakMap<Job, LetterGroups>();

const groupsOf = (job: Job): LetterGroups =>
  remembered.get(job) ?? remembered.set(job, new LetterGroups()).get(job)!;

const indexOf = async (job: Job) => (await peekManifest(job.store.blobs))?.letters;

/** A file that a newer checkpoint has just replaced, or that is damaged, counts as empty. */
const read = (job: Job, file: LetterFile): Promise<StoredLetter[]> =>
  readLetters(job.store.blobs, file).catch((error: unknown) => {
    if (error instanceof CorruptFile) return [];
    throw error;
  });

function contentOf(letter: StoredLetter): { topic?: string; payload: Buffer } {
  const { value, message } = valueOfLetter(letter.value);
  if (message) return { topic: message.topic, payload: Buffer.from(message.payload) };
  if (typeof value === 'string') return { payload: Buffer.from(value) };
  return { payload: Buffer.from(value instanceof Uint8Array ? value : JSON.stringify(value, spellOut)) };
}

function show(letter: StoredLetter, maxBytes: number): ShownLetter {
  const { id, time, step, reason } = letter;
  const key = keyText(letter.key);
  const { topic, payload } = contentOf(letter);
  return {
    id,
    time,
    step,
    reason,
    key,
    topic,
    payload: payload.toString('base64', 0, maxBytes),
    bytes: payload.length,
  };
}

async function listGroups(job: Job, { query }: RouteRequest): Promise<Reply> {
  const offset = Math.max(0, Math.trunc(Number(query.get('offset'))) || 0);
  const index = await indexOf(job);
  const all = index ? await groupsOf(job).of(index, (file) => read(job, file)) : [];
  const end = offset + PAGE.groups;
  return json({
    groups: all.slice(offset, end),
    groupCount: all.length,
    count: sum(all, ({ count }) => count),
    next: end < all.length ? end : undefined,
    tokenFile: resolve(tokenFileOf(job.folder)),
  } satisfies GroupPage);
}

async function listLetters(job: Job, { query }: RouteRequest): Promise<Reply> {
  const [step, kind] = [query.get('step'), query.get('kind')];
  if (step === null || kind === null) return plain(400, 'give the step and kind of a group');
  const before = Number(query.get('before')) || Infinity;
  const found: StoredLetter[] = [];
  for (const file of (await indexOf(job))?.files.toReversed() ?? []) {
    if (found.length > PAGE.letters) break;
    if (file.first >= before || !groupsOf(job).mayHave(file, step, kind)) continue;
    for (const letter of (await read(job, file)).reverse()) {
      const matches = letter.id < before && letter.step === step && kindOfReason(letter.reason) === kind;
      if (matches && found.push(letter) > PAGE.letters) break;
    }
  }
  const letters = found.slice(0, PAGE.letters).map((letter) => show(letter, PAYLOAD_BYTES.listed));
  return json({ letters, hasMore: found.length > PAGE.letters } satisfies LetterPage);
}

function withLetter(reply: (letter: StoredLetter) => Reply): Routes<Job>[string] {
  return async (job, { params }) => {
    const source = { blobs: job.store.blobs, latestIndex: () => indexOf(job), onDamage() {} };
    for await (const [letter] of selectLetters(source, { ids: [Number(params.id)] })) return reply(letter!);
    return plain(404, 'there is no such dead letter: it may have been replayed or purged');
  };
}

export const DEAD_LETTER_ROUTES: Routes<Job> = {
  '/api/dead-letters/groups': listGroups,
  '/api/dead-letters': listLetters,
  '/api/dead-letters/:id': withLetter((letter) => json(show(letter, PAYLOAD_BYTES.opened))),
  '/api/dead-letters/:id/payload': withLetter((letter) => ({
    code: 200,
    type: 'application/octet-stream',
    body: contentOf(letter).payload,
    headers: { 'content-disposition': `attachment; filename="dead-letter-${letter.id}.bin"` },
  })),
};
