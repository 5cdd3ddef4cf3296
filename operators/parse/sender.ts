// Whose readings a message holds.
import { Rejection } from 'freshet';
import { checkLength, getOwn, isInexactId, quote } from 'freshet/formats';
import type { Message } from '../reading.js';

/** The fields that hold the sensor's id in RIoTBench's SYS, TAXI and FIT data. */
export const RIOTBENCH_ID_FIELDS: readonly string[] = Object.freeze([
  'source',
  'taxi_identifier',
  'subjectId',
]);

interface NamedValue {
  name: string;
  value: number | string | boolean | null;
}

export interface Sender {
  sensor: string;
  /** The name of the payload's value that gave the id, if one did. */
  idField?: string;
}

export function senderOf(
  message: Message,
  values: readonly NamedValue[],
  idFields: readonly string[],
): Sender {
  for (const field of idFields) {
    const id = values.find(({ name }) => name === field)?.value ?? '';
    if (isInexactId(id)) {
      throw new Rejection(
        `the sensor id in ${quote(field)} is a number that may have lost digits: send it as text`,
      );
    }
    if (id !== '') return { sensor: checkLength(String(id), 'sensor id'), idField: field };
    const fromTopic = getOwn(message.fields, field);
    if (fromTopic) return { sensor: fromTopic };
  }
  return { sensor: message.topic };
}

/** Cuts a pack that holds several sensors' values, each led or each ended by its id, into one part for each. */
export function bySender<T extends NamedValue>(parts: T[][], idFields: readonly string[]): T[][] {
  const hasSeveral = (part: T[]): boolean =>
    part.length > 1 &&
    idFields.some((field) => {
      const first = part.findIndex(({ name }) => name === field);
      return first >= 0 && part.findLastIndex(({ name }) => name === field) > first;
    });
  // Nearly every message has one sender, and must not pay for copies.
  return parts.some(hasSeveral) ? parts.flatMap((part) => cutAtIds(part, idFields)) : parts;
}

function cutAtIds<T extends NamedValue>(part: T[], idFields: readonly string[]): T[][] {
  const field = idFields.find((field) => part.some(({ name, value }) => name === field && value !== ''));
  const ids = part.filter(({ name }) => name === field);
  if (ids.every(({ value }) => value === ids[0]!.value)) return [part];
  const leads = part[0] === ids[0];
  if (!leads && part.at(-1) !== ids.at(-1)) {
    throw new Rejection(`it has several ids in ${quote(field!)}: put each before its sensor's values`);
  }
  const pieces: T[][] = [];
  part.forEach((value, index) => {
    if (index === 0 || part[leads ? index : index - 1]!.name === field) pieces.push([]);
    pieces.at(-1)!.push(value);
  });
  return pieces;
}
