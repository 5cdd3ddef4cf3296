// Queryable state: finds one key, or lists keys a page at a time, in the copies of a step.
//
//   StateQueries   keys as text, cursors, copies, and waiting out a move or a recovery
//   StateSource    reaches the state: a coordinator asks its nodes, and a stopped job reads its last checkpoint
//   StateReader    reads the rows
//
// "No such key" is said only once every copy has been read from a task that has caught up with its input.
import { type Clock, pause } from '../../platform/clock.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import { GROUPS, maskOf } from '../row.js';
import type { StateEntry } from './entry.js';
import { keysFor } from './key-text.js';
import type { ScanPosition, StateRead, StateReply } from './read.js';

export const PAGE_KEYS = { usual: 1_000, most: 10_000 };
/** A page is cut short after this long or at this size, so it may be empty while a prefix is searched for. */
const PAGE = { ms: 250, bytes: 2 ** 20 };
const WAIT = { ms: 3_000, pollMs: 25 };
const START: ScanPosition = { groups: GROUPS, hash: 0 };

/** The step or the key does not exist. */
export class NotFound extends FreshetError {}

/** The state cannot be read now. The message says why. */
export class StateUnavailable extends FreshetError {
  constructor(
    message: string,
    /** Whether a short wait may help. */
    readonly isBrief = true,
  ) {
    super(message);
  }
}

export interface StateSource {
  /** The names of the steps that keep state. */
  readonly steps: readonly string[];
  /** The step's own id, or one for each of its `onEach` copies. */
  unitsOf(step: string): string[];
  /** Throws `StateUnavailable`. */
  read(unit: string, read: StateRead): Promise<StateReply>;
}

export interface StateAnswer extends StateEntry {
  /** The entries of the other `onEach` copies that have the key. */
  others?: StateEntry[];
  /** Why the answer may be out of date or incomplete. */
  warning?: string;
}

export interface ListOptions {
  prefix?: string;
  limit?: number;
  cursor?: string;
  /** Lists only the keys with an open alert, with that as their value. It needs a running topology. */
  alerts?: boolean;
}

export interface StatePage {
  entries: StateEntry[];
  /** Gives the next page. Absent after the last. */
  cursor?: string;
  warning?: string;
}

const nodeOf = (unit: string): string | undefined => /@(.*)/s.exec(unit)?.[1];

const behind = (unit: string): string =>
  `"${unit}" is still catching up with its input, after a start, a move or a recovery`;

function entriesOf(unit: string, { entries }: StateReply): StateEntry[] {
  const node = nodeOf(unit);
  return entries.map((json) => ({ ...(JSON.parse(json) as StateEntry), ...(node && { node }) }));
}

const cursorAt = (unit: string, { groups, hash }: ScanPosition): string =>
  `${maskOf(groups).toString(16)}.${groups[0]}.${hash}.${Buffer.from(unit).toString('base64url')}`;

function parseCursor(cursor: string): { unit: string; from: ScanPosition } {
  const [, mask = '0', first, hash, unit = ''] =
    /^([\da-f]{1,32})\.(\d{1,3})\.(\d{1,10})\.([\w-]+)$/.exec(cursor) ?? [];
  const groups = GROUPS.filter((group) => BigInt(`0x${mask}`) & maskOf([group]));
  if (!groups.includes(Number(first))) throw new UsageError('the cursor is not one that a page has given');
  const from = { groups: [...new Set([Number(first), ...groups])], hash: Number(hash) };
  return { unit: Buffer.from(unit, 'base64url').toString(), from };
}

export class StateQueries {
  constructor(
    private readonly source: StateSource,
    private readonly clock: Clock,
  ) {}

  get steps(): readonly string[] {
    return this.source.steps;
  }

  /** `step` may be `STEP@NODE`, for one copy of an `onEach` step. */
  async get(step: string, text: string): Promise<StateAnswer> {
    const keys = keysFor(text);
    const doubts = new Set<string>();
    const findIn = async (unit: string): Promise<StateEntry[]> => {
      const replies = await Promise.all(keys.map((key) => this.read(unit, { key })));
      if (replies.some(({ isBehind }) => isBehind)) doubts.add(behind(unit));
      return replies.flatMap((reply) => entriesOf(unit, reply)).slice(0, 1);
    };
    const found = await Promise.all(
      this.unitsOf(step).map((unit) =>
        findIn(unit).catch((error: unknown) => {
          if (!(error instanceof StateUnavailable)) throw error;
          doubts.add(error.message);
          return [];
        }),
      ),
    );
    const [first, ...others] = found.flat();
    const warning = summarise(doubts);
    if (first) return { ...first, ...(others.length > 0 && { others }), ...(warning && { warning }) };
    if (warning) throw new StateUnavailable(warning);
    throw new NotFound(`"${step}" has no key ${JSON.stringify(text)}`);
  }

  async list(
    step: string,
    { prefix = '', limit = PAGE_KEYS.usual, cursor, alerts }: ListOptions,
  ): Promise<StatePage> {
    const all = this.unitsOf(step);
    const at = cursor === undefined ? undefined : parseCursor(cursor);
    const units = all.filter((unit) => unit >= (at?.unit ?? ''));
    const entries: StateEntry[] = [];
    const doubts = new Set<string>();
    const deadline = this.clock.monotonic() + PAGE.ms;
    let from = at && units[0] === at.unit ? at.from : START;
    let bytes = 0;
    while (units.length > 0) {
      const unit = units[0]!;
      const read = { prefix, limit: limit - entries.length, from, alerts };
      const reply = await this.read(unit, read, from === START && !alerts).catch(
        (error: unknown): StateReply => {
          // One gateway that is away must not hide the others.
          if (!(error instanceof StateUnavailable) || all.length === 1) throw error;
          doubts.add(error.message);
          return { entries: [] };
        },
      );
      if (reply.isBehind) doubts.add(behind(unit));
      entries.push(...entriesOf(unit, reply));
      for (const { length } of reply.entries) bytes += length;
      from = reply.next ?? START;
      if (!reply.next) units.shift();
      if (entries.length >= limit || bytes >= PAGE.bytes || this.clock.monotonic() > deadline) break;
    }
    return { entries, cursor: units[0] && cursorAt(units[0], from), warning: summarise(doubts) };
  }

  private unitsOf(name: string): string[] {
    const { source } = this;
    const [step, node] = [name.split('@', 1)[0]!, nodeOf(name)];
    if (!source.steps.includes(step)) {
      const others = source.steps.length > 0 ? `these have: ${source.steps.join(', ')}` : 'no step has any';
      throw new NotFound(`there is no step "${step}" with state; ${others}`);
    }
    const units = source.unitsOf(step).sort();
    if (units.length === 0) throw new StateUnavailable(`no node runs "${step}" yet`);
    if (node === undefined) return units;
    if (units.includes(name)) return [name];
    throw new NotFound(`"${step}" has no copy on node ${node}`);
  }

  /** Waits briefly for a task that is moving or, with `awaitsInput`, catching up. */
  private async read(unit: string, read: StateRead, awaitsInput = true): Promise<StateReply> {
    const { clock } = this;
    for (const deadline = clock.monotonic() + WAIT.ms; ; await pause(clock, WAIT.pollMs)) {
      try {
        const reply = await this.source.read(unit, read);
        if (!reply.isBehind || !awaitsInput || clock.monotonic() > deadline) return reply;
      } catch (error) {
        if (!(error instanceof StateUnavailable && error.isBrief) || clock.monotonic() > deadline)
          throw error;
      }
    }
  }
}

function summarise(doubts: ReadonlySet<string>): string | undefined {
  const [first] = doubts;
  return doubts.size > 1 ? `${first} (and ${doubts.size - 1} more copies cannot answer)` : first;
}
