// Checks of single JSON values. `what` names the value in the user's terms, as in `the cost of "parse"`.
import { LIMITS, PlanningError } from './problem.js';

export type Fields = Record<string, unknown>;

export const quote = (name: string): string => JSON.stringify(name.slice(0, LIMITS.nameLength));

/** The first few of `names`, for a message. */
export function quoteSome(names: readonly string[]): string {
  const shown = names.slice(0, 8).map(quote).join(', ');
  return names.length > 8 ? `${shown} and ${names.length - 8} more` : shown;
}

function describe(value: unknown): string {
  if (typeof value === 'string') return quote(value.slice(0, 40));
  if (Array.isArray(value)) return 'a list';
  return isObject(value) ? 'an object' : String(value);
}

export function refuse(what: string, wanted: string, value: unknown): never {
  throw new PlanningError(
    value === undefined
      ? `${what} is missing: it must be ${wanted}`
      : `${what} must be ${wanted}, not ${describe(value)}`,
  );
}

export const isObject = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const object = (value: unknown, what: string): Fields =>
  isObject(value) ? value : refuse(what, 'an object', value);

/** Refuses unknown fields, since a misspelt `capacity` would otherwise mean an unlimited one. */
export function onlyFields(fields: Fields, what: string, known: readonly string[]): void {
  const unknown = Object.keys(fields).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new PlanningError(`${what} has an unknown field ${quote(unknown)} (known: ${known.join(', ')})`);
}

export function atMost(count: number, limit: number, things: string): void {
  if (count > limit) throw new PlanningError(`too many ${things}: ${count}, and the limit is ${limit}`);
}

export function list(value: unknown, things: string, limit: number): unknown[] {
  if (!Array.isArray(value)) refuse(`the list of ${things}`, 'an array', value);
  atMost(value.length, limit, things);
  return value;
}

export function name(value: unknown, what: string): string {
  if (typeof value === 'string' && value !== '' && value.length <= LIMITS.nameLength) return value;
  return refuse(what, `a name of 1 to ${LIMITS.nameLength} characters`, value);
}

export const isAmount = (value: unknown): value is number =>
  typeof value === 'number' && value >= 0 && value <= LIMITS.number;

export function amount(value: unknown, what: string): number {
  if (isAmount(value)) return value;
  if (typeof value === 'number' && value < 0) throw new PlanningError(`${what} is negative: ${value}`);
  return refuse(what, `a number from 0 to ${LIMITS.number.toExponential()}`, value);
}
