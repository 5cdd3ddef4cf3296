// Parsers and options that several verbs share.
import { InvalidArgumentError, Option } from 'commander';
import { TimeZone, unknownZone } from '../formats/time-zone.js';

export function numberIn(min: number, max = Infinity): (text: string) => number {
  return (text) => {
    const value = text.trim() === '' ? NaN : Number(text);
    if (Number.isFinite(value) && value >= min && value <= max) return value;
    throw new InvalidArgumentError(
      `Give a number ${max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`}.`,
    );
  };
}

export function integerIn(min: number, max = Infinity): (text: string) => number {
  return (text) => {
    const value = numberIn(min, max)(text);
    if (Number.isInteger(value)) return value;
    throw new InvalidArgumentError('Give a whole number.');
  };
}

/** Collects the values of a flag or argument that may be given several times. */
export const repeatable =
  <T>(parse: (text: string) => T) =>
  (text: string, earlier: T[] = []): T[] => [...earlier, parse(text)];

/** Accepts a text unless `problemWith` names a problem. */
export const checkedBy =
  (problemWith: (text: string) => string | undefined) =>
  (text: string): string => {
    const problem = problemWith(text);
    if (problem) throw new InvalidArgumentError(`${problem}.`);
    return text;
  };

export const dataDirOption = (): Option =>
  new Option('--data-dir <dir>', 'where logs, checkpoints, keys and stores are kept').default('.freshet');

export const jsonOption = (): Option => new Option('--json', 'print JSON alone, one value a line');

export const logFormatOption = (): Option =>
  new Option('--log-format <format>', 'the form of the messages; with json, every line of output is JSON')
    .choices(['text', 'json'])
    .default('text');

export const timezoneOption = (): Option =>
  new Option('--timezone <zone>', 'the IANA zone of times that name none (default: UTC)').argParser(
    checkedBy((name) => (TimeZone.named(name) ? undefined : unknownZone(name))),
  );
