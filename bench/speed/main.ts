// `npm run bench`, or `npm run bench -- speed PART…`: Freshet beside Node-RED and hand-written code, against its targets.
import { resolve } from 'node:path';
import { Argument, Command } from 'commander';
import { integerIn } from '../../src/cli/flags.js';
import { messageOf } from '../../src/platform/errors.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { BROKER_CONFIG } from '../support/load/index.js';
import { Report } from '../support/report.js';
import { brokers } from './brokers.js';
import { idle } from './idle.js';
import { inProcess } from './in-process.js';
import { join } from './join.js';
import { link } from './link.js';
import { recovery } from './recovery.js';
import { replay } from './replay.js';
import { reported } from './reported.js';
import { series } from './series.js';
import { smooth } from './smooth.js';
import { stats } from './stats.js';

const PARTS = {
  smooth,
  brokers,
  stats,
  'in-process': inProcess,
  link,
  series,
  join,
  recovery,
  replay,
  idle,
  reported,
};

const command = new Command('speed')
  .addArgument(new Argument('[parts...]', 'all, unless some are named').choices(Object.keys(PARTS)))
  .option('--rounds <n>', 'how often each side is measured', integerIn(1), 3)
  .option('--smoke', 'one brief round, which shows only that the benchmark works')
  .option('--nagle', "leave Nagle's algorithm on in Mosquitto, as it is by default")
  .option(
    '--against <dir>',
    'another built checkout, which the parts `brokers`, `series` and `stats` measure beside this one',
  )
  .option('--out <dir>', 'where the report and its charts go', 'bench/results/speed')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const flags = command.opts<{ rounds: number; smoke?: true; nagle?: true; against?: string; out: string }>();
const effort = {
  against: flags.against && resolve(flags.against),
  rounds: flags.smoke ? 1 : flags.rounds,
  scale: flags.smoke ? 0.05 : 1,
  broker: BROKER_CONFIG.filter((line) => !(flags.nagle && line.includes('nodelay'))),
};

const chosen = command.args.length > 0 ? command.args : flags.against ? ['brokers'] : Object.keys(PARTS);
if (flags.against && !['brokers', 'series', 'stats'].some((part) => chosen.includes(part)))
  command.error('--against needs the part `brokers`, `series` or `stats`');

const report = new Report(`Speed, on Mosquitto with \`${effort.broker.join('` and `')}\``, flags.out);
for (const [name, part] of Object.entries(PARTS)) {
  if (!chosen.includes(name)) continue;
  try {
    report.add(await withCleanup(() => part(effort)));
  } catch (error) {
    console.error(`speed: ${name} failed: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}
report.finish();
