import { InvalidArgumentError } from 'commander';
import { z } from 'zod';

const UNIT_MS = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const SPAN = /^(\d+(?:\.\d+)?)(ms|[smhdw])$/;
const dateAndTime = z.iso.datetime({ offset: true, local: true });

/** Parses a TIME, which is ISO 8601 or a span before now, to ms since 1970. A time with no offset is local. */
export function parseTime(text: string): number {
  const [, count, unit] = SPAN.exec(text) ?? [];
  if (unit) return Math.round(Date.now() - Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS]);
  // `Date` takes a bare date for UTC, and the schema wants seconds before an offset.
  const full = text.replace(/^[\d-]{10}$/, '$&T00:00').replace(/(T\d\d:\d\d)(?!:)/, '$1:00');
  if (dateAndTime.safeParse(full).success) return Date.parse(full);
  throw new InvalidArgumentError(
    'Give a time such as 2026-03-31T14:05:00Z, or a span before now such as 2h.',
  );
}
