// An edge node numbers its own and its devices' messages from 0 to 255, and then from 0 again.
import { createHash } from 'node:crypto';
import type { Payload } from './payload.js';

const RANGE = 256;
/** How far a message may be overtaken. MQTT keeps order only within a topic. */
const MAX_REORDER = { messages: 32, ms: 10_000 };
/** Stands in for the digest of a message that was skipped. */
const SKIPPED = 1;
/** A gap is believable if the node could have sent it at this multiple of its usual pace, or if it is this short. */
const BELIEVABLE = { pace: 4, messages: 8 };
/** The burst of births at a node's start says nothing of its pace. */
const LEAST_PACE_SPAN_MS = 1_000;

export interface Sequence {
  last?: number;
  /** By sequence number, the digest of the latest message. */
  digests: Uint32Array;
  /** For the node's usual pace: the messages so far, and when the first and the latest arrived. */
  count: number;
  firstAt: number;
  lastAt: number;
}

export interface Birth {
  timestamp?: number;
  arrival: number;
}

export type Position =
  | { is: 'next' | 'repeat' }
  | { is: 'overtaken'; seq: number }
  /** It is out of sequence and older than a birth, whose aliases it may not share. */
  | { is: 'before birth' }
  | { is: 'after gap'; missed: number; mayHideBirth: boolean }
  /** The numbers have started again, so a birth was lost. */
  | { is: 'restart' };

export function newSequence(arrival: number): Sequence {
  return { digests: new Uint32Array(RANGE), count: 0, firstAt: arrival, lastAt: arrival };
}

export function digestOf(topic: string, payload: Uint8Array): number {
  return Math.max(SKIPPED + 1, createHash('sha256').update(topic).update(payload).digest().readUInt32LE());
}

export function record(sequence: Sequence, seq: number, digest: number, arrival: number): void {
  sequence.last = seq % RANGE;
  sequence.digests[seq % RANGE] = digest;
  sequence.count++;
  sequence.lastAt = arrival;
}

/**
 * Says where a message other than a node's birth or death stands, and moves the sequence on if it is new. `birth` is
 * the latest one of its node or its own device.
 */
export function advance(
  sequence: Sequence,
  payload: Payload,
  digest: number,
  arrival: number,
  birth: Birth | undefined,
): Position {
  const { last, digests } = sequence;
  // Some encoders leave out a zero.
  const given = payload.seq ?? (last === RANGE - 1 ? 0 : undefined);
  if (given === undefined) return { is: 'next' };
  const seq = given % RANGE;
  const missed = last === undefined ? 0 : (seq - last - 1 + RANGE) % RANGE;
  const predatesBirth = (payload.timestamp ?? Infinity) < (birth?.timestamp ?? -Infinity);

  // Without a timestamp, a new message can equal the one that had its number a round earlier.
  const isDistinct = payload.timestamp !== undefined || seq === last;
  if (digests[seq] === digest && isDistinct && (missed > 0 || predatesBirth)) return { is: 'repeat' };
  if (missed > 0 && predatesBirth && arrival - birth!.arrival < MAX_REORDER.ms) return { is: 'before birth' };
  if (missed >= RANGE - MAX_REORDER.messages && digests[seq] === SKIPPED) {
    digests[seq] = digest;
    return { is: 'overtaken', seq };
  }
  if (missed === 0) {
    record(sequence, seq, digest, arrival);
    return { is: 'next' };
  }
  const usual = usualSince(sequence, arrival);
  const restarted = seq <= last! && missed > BELIEVABLE.messages + BELIEVABLE.pace * usual;
  // A node's birth has the number 0, so with a birth in the gap, the messages from 0 up to `seq` are lost. Either the
  // gap holds that number, or the silence fits so many messages better than it fits those from `last` on.
  const mayHideBirth = seq <= last! ? seq > 0 : usual > seq - last! / 2;
  for (let i = 1; i <= missed; i++) digests[(seq - i + RANGE) % RANGE] = restarted ? 0 : SKIPPED;
  record(sequence, seq, digest, arrival);
  return restarted ? { is: 'restart' } : { is: 'after gap', missed, mayHideBirth };
}

/** How many messages the node would have sent since its last, at its usual pace. */
function usualSince({ count, firstAt, lastAt }: Sequence, arrival: number): number {
  return ((arrival - lastAt) * (count - 1)) / Math.max(LEAST_PACE_SPAN_MS, lastAt - firstAt);
}
