// An edge node numbers its own and its devices' messages from 0 to 255, and then from 0 again.
import { createHash } from 'node:crypto';
import type { Payload } from './payload.js';

const RANGE = 256;
/** How far a message may be overtaken. MQTT keeps order only within a topic. */
const MAX_REORDER = { messages: 32, ms: 10_000 };
/** Stands in for the digest of a message that was skipped. */
const SKIPPED = 1;
/** Stands in for the digest of a message from before the node's birth that may still come. */
const BEFORE_BIRTH = 2;
/** A gap is believable if the node could have sent it at this multiple of its usual pace, or if it is this short. */
const BELIEVABLE = { pace: 4, messages: 8 };
/** The burst of births at a node's start says nothing of its pace. */
const LEAST_PACE_SPAN_MS = 1_000;

export interface Sequence {
  last?: number;
  /** By sequence number, the digest of the latest message. */
  digests: Uint32Array;
  /** The place of `last` in a count that never starts again. */
  place: number;
  /** How many skipped messages have not turned up since the node's birth. */
  missing: number;
  /** The timestamp of the message that has the number `last`. */
  sentAt?: number;
  /** For the node's usual pace: the messages so far, and when the first and the latest arrived. */
  count: number;
  firstAt: number;
  lastAt: number;
}

export interface Birth {
  timestamp?: number;
  arrival: number;
  place: number;
  /** Messages were missing when it came, so it may have overtaken any number of them. */
  followsGap: boolean;
}

export type Position =
  | { is: 'next' | 'repeat' }
  /** It fills a gap. */
  | { is: 'overtaken'; place: number }
  /** It is out of sequence and older than a birth, whose aliases it may not share. */
  | { is: 'before birth' }
  /** With `restarted` the numbers have started again, so a birth was lost. */
  | { is: 'after gap'; missed: number; restarted: boolean };

export function newSequence(arrival: number): Sequence {
  return {
    digests: new Uint32Array(RANGE),
    place: 0,
    missing: 0,
    count: 0,
    firstAt: arrival,
    lastAt: arrival,
  };
}

export function digestOf(topic: string, payload: Uint8Array): number {
  return Math.max(
    BEFORE_BIRTH + 1,
    createHash('sha256').update(topic).update(payload).digest().readUInt32LE(),
  );
}

/** Starts the numbers again at a node's birth. */
export function restart(sequence: Sequence, birth: Payload, digest: number, arrival: number): void {
  const { last, digests } = sequence;
  for (const [seq, each] of digests.entries()) {
    const mayBeOnItsWay = last !== undefined && (seq - last - 1 + RANGE) % RANGE < MAX_REORDER.messages;
    if (each === SKIPPED || mayBeOnItsWay) digests[seq] = BEFORE_BIRTH;
  }
  sequence.missing = 0;
  record(sequence, (birth.seq ?? 0) % RANGE, birth, digest, arrival);
}

function record(
  sequence: Sequence,
  seq: number,
  { timestamp }: Payload,
  digest: number,
  arrival: number,
): void {
  sequence.last = seq;
  sequence.digests[seq] = digest;
  sequence.sentAt = timestamp;
  sequence.place++;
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
  const given = payload.seq ?? (last ? 0 : undefined);
  if (given === undefined) return { is: 'next' };
  const seq = given % RANGE;
  const missed = last === undefined ? 0 : (seq - last - 1 + RANGE) % RANGE;
  const predatesBirth = (payload.timestamp ?? Infinity) < (birth?.timestamp ?? -Infinity);

  // Without a timestamp, a new message can equal the one that had its number a round earlier.
  const isDistinct = payload.timestamp !== undefined || seq === last;
  if (digests[seq] === digest && isDistinct && (missed > 0 || predatesBirth)) return { is: 'repeat' };
  // A newer message that has a skipped number follows a lost birth, or a whole lost round.
  const isOlder = (payload.timestamp ?? Infinity) <= (sequence.sentAt ?? -Infinity);
  if (missed >= RANGE - MAX_REORDER.messages && digests[seq] === SKIPPED && isOlder) {
    digests[seq] = digest;
    sequence.missing--;
    return { is: 'overtaken', place: sequence.place - (RANGE - 1 - missed) };
  }
  // The number of a message from before the birth may be the next one by chance.
  const mayBeOld = missed > 0 || birth?.followsGap || digests[seq] === BEFORE_BIRTH;
  if (mayBeOld && predatesBirth && arrival - birth!.arrival < MAX_REORDER.ms) return { is: 'before birth' };
  if (missed === 0) {
    record(sequence, seq, payload, digest, arrival);
    return { is: 'next' };
  }
  const believable = BELIEVABLE.messages + BELIEVABLE.pace * usualSince(sequence, arrival);
  const restarted = seq > 0 && seq <= last! && missed > believable;
  for (let i = 1; i <= missed; i++) digests[(seq - i + RANGE) % RANGE] = restarted ? 0 : SKIPPED;
  sequence.place += missed;
  sequence.missing += missed;
  record(sequence, seq, payload, digest, arrival);
  return { is: 'after gap', missed: restarted ? seq : missed, restarted };
}

/** How many messages the node would have sent since its last, at its usual pace. */
function usualSince({ count, firstAt, lastAt }: Sequence, arrival: number): number {
  return ((arrival - lastAt) * (count - 1)) / Math.max(LEAST_PACE_SPAN_MS, lastAt - firstAt);
}
