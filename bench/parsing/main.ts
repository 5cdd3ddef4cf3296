// `npm run bench -- parsing --against DIR`: the parsers' CPU time, beside that of another built checkout.
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { encode } from 'cborg';
import { Command } from 'commander';
import type { parsePayload } from '../../src/formats/index.js';
import { ROOT } from '../../test/support/basics.js';
import { median, Report } from '../support/report.js';

const { against, smoke, out } = new Command('parsing')
  .option('--against <dir>', 'the built checkout to compare with', ROOT)
  .option('--smoke', 'a brief pass, which shows only that the benchmark works')
  .option('--out <dir>', 'where the report goes', 'bench/results/parsing')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{ against: string; smoke?: true; out: string }>();
const [COUNT, ROUNDS] = smoke ? [200, 1] : [10_000, 15];
const NOW = 1_700_000_000_000;
const NAMES = ['temperature', 'humidity', 'light', 'dust'];

const plain = (time: string | number, v: number) =>
  JSON.stringify({ time, ...Object.fromEntries(NAMES.map((n) => [n, v])) });
const iso = (time: number) => new Date(time).toISOString();
const KINDS: Record<string, { write: (time: number, v: number) => string | Uint8Array; timezone?: string }> =
  {
    SenML: { write: (time, v) => JSON.stringify(NAMES.map((n) => ({ n, v, t: time / 1000 }))) },
    'JSON, epoch time': { write: plain },
    'JSON, ISO time with a zone': { write: (time, v) => plain(iso(time), v) },
    'JSON, ISO time without': {
      write: (time, v) => plain(iso(time).slice(0, 19), v),
      timezone: 'Europe/Berlin',
    },
    'bare value': { write: (_, v) => String(v) },
    CBOR: {
      write: (time, v) =>
        encode(
          NAMES.map(
            (n) =>
              new Map<number, unknown>([
                [0, n],
                [2, v],
                [6, time / 1000],
              ]),
          ),
        ),
    },
  };

async function parserIn(checkout: string): Promise<typeof parsePayload> {
  const url = pathToFileURL(join(resolve(checkout), 'dist/src/formats/index.js'));
  return ((await import(url.href)) as { parsePayload: typeof parsePayload }).parsePayload;
}

const parsers = [await parserIn(ROOT), await parserIn(against)];
const rows = Object.entries(KINDS).map(([kind, { write, timezone }]) => {
  const payloads = Array.from({ length: COUNT }, (_, i) => Buffer.from(write(NOW - i * 60_001, i / 8)));
  const rounds = Array.from({ length: ROUNDS }, () =>
    parsers.map((parse) => {
      const start = process.cpuUsage();
      for (const payload of payloads) parse(payload, { now: NOW, timezone });
      const { user, system } = process.cpuUsage(start);
      return (user + system) / COUNT;
    }),
  );
  const [ours = 0, theirs = 0] = parsers.map((_, i) => median(rounds.map((round) => round[i]!)));
  return [kind, ours, theirs, theirs / ours] as const;
});

const report = new Report('Parsing', out);
report.add({
  title: 'CPU time for a payload',
  method: `Medians of ${ROUNDS} alternating rounds of ${COUNT} payloads, whose times are a minute apart.`,
  header: ['payload', 'µs here', 'µs there', 'speed here ÷ there'],
  rows: rows.map((row) => [...row]),
  targets: smoke ? [] : rows.map(([what, , , figure]) => ({ what, figure, bound: 'at least', limit: 0.9 })),
});
report.finish();
