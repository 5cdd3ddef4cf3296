// The output of `run`, `serve` and `node`, which `--log-format json` makes JSON throughout.
import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { inspect } from 'node:util';
import { logLine } from '../platform/logger.js';
import type { Print } from '../server/nodes/node-process.js';
import type { OutputLine } from '../server/output-file.js';

/** Text with no line end is held back only up to this length. */
const MAX_LINE_CHARS = 2 ** 20;

export function asText({ level, message, topology }: OutputLine): string {
  return (topology === undefined ? '' : `[${topology}] `) + logLine('text', level, message);
}

export function writeLine(format: 'text' | 'json', line: OutputLine): void {
  process.stderr.write(format === 'json' ? `${JSON.stringify(line)}\n` : asText(line));
}

/** Hands `print` the `console` output of a topology that runs in this process. */
export function captureConsole(print: Print): void {
  const linesTo = (stream: 'stdout' | 'stderr'): Writable =>
    new Writable({
      decodeStrings: false,
      write(text: string, _, done) {
        for (const line of text.replace(/\n$/, '').split('\n')) print(line, stream);
        done();
      },
    });
  globalThis.console = new Console(linesTo('stdout'), linesTo('stderr'));
}

function isJsonObject(line: string): boolean {
  try {
    return line.startsWith('{') && !!JSON.parse(line);
  } catch {
    return false;
  }
}

/** From now on, each line that this process writes is a JSON object. Any other line is wrapped in one. */
export function keepOutputJson(): void {
  for (const stream of ['stdout', 'stderr'] as const) {
    const write = process[stream].write.bind(process[stream]);
    const decoder = new StringDecoder();
    const wrap = (message: string): string =>
      isJsonObject(message) ? message : JSON.stringify({ time: new Date(), level: 'info', message, stream });
    let partial = '';
    process[stream].write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      const text = typeof chunk === 'string' ? chunk : decoder.write(chunk);
      // One of our own lines must not be joined to what another writer has left unfinished.
      const isOwn = text.endsWith('}\n') && text.startsWith('{"');
      const lines = (isOwn ? text : partial + text).split(/\r?\n/);
      const last = lines.pop()!;
      if (!isOwn) partial = last;
      if (partial.length > MAX_LINE_CHARS || text === '') [lines[lines.length], partial] = [partial, ''];
      const whole = lines.filter((line) => line.trim() !== '').map((line) => `${wrap(line)}\n`);
      const done = rest.find((argument) => typeof argument === 'function') as (() => void) | undefined;
      return write(whole.join(''), done);
    };
  }
  // Node itself would print the stack trace as text.
  process.on('uncaughtException', (error) => {
    process.stderr.write(logLine('json', 'error', inspect(error)));
    process.exit(1);
  });
}
