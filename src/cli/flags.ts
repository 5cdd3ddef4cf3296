// Parsers and options that several verbs share.
import { InvalidArgumentError, Option } from 'commander';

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

export const dataDirOption = (): Option =>
  new Option('--data-dir <dir>', 'where logs, checkpoints, keys and stores are kept').default('.freshet');

export const jsonOption = (): Option => new Option('--json', 'print JSON alone, one value a line');

export const logFormatOption = (): Option =>
  new Option('--log-format <format>', 'the form of the messages on standard error')
    .choices(['text', 'json'])
    .default('text');

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value)}\n`);
}
