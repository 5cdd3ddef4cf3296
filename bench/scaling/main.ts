// `npm run bench -- scaling`: how soon parallelism follows a rise in load, and how soon an overload is named.
import { Command } from 'commander';
import { withCleanup } from '../../test/support/cleanup.js';
import { Report, type Target } from '../support/report.js';
import { naming, rescaling } from './experiments.js';
import { CURABLE, INCURABLE, type Scenario } from './scenarios.js';

const flags = new Command('scaling')
  .option('--only <pattern>', 'run only the scenarios whose names match', '')
  .option('--out <dir>', 'where the report goes', 'bench/results/scaling')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{ only: string; out: string }>();

async function runAll<S extends Scenario, R>(scenarios: S[], experiment: (scenario: S) => Promise<R>) {
  const results = [];
  for (const scenario of scenarios.filter(({ name }) => name.match(flags.only)))
    results.push({ scenario, ...(await withCleanup(() => experiment(scenario))) });
  return results;
}

const atMost = (what: string, figure: number, limit: number): Target => ({
  what,
  figure,
  bound: 'at most',
  limit,
});

const report = new Report('Scaling', flags.out);
const cured = await runAll(CURABLE, rescaling);
report.add({
  title: 'A fourfold rise in load',
  method:
    'smooth with a slow keyed step gets the lower rate for 10 s, the higher for 30 s, and then the lower again. ' +
    'An outside client checks every result against its own filter. Flaws are results that are lost, wrong or repeated, and alarms or rescalings before the rise.',
  header: [
    'The step',
    'A second',
    'Needed',
    'Instances',
    'Steps',
    'Settled, s',
    'Median at the end, ms',
    'Scaled in, s',
    'To',
    'Flaws',
  ],
  rows: cured.map(({ scenario: { name, rates }, ...r }) => [
    name,
    rates.join(' → '),
    r.needed,
    r.instances,
    r.steps,
    r.seconds,
    r.medianMs,
    r.inSeconds,
    r.instancesAfter,
    r.flaws,
  ]),
  targets: cured.flatMap(({ scenario: { name }, ...r }) => [
    atMost(`${name}: steps`, r.steps, 3),
    atMost(`${name}: seconds to settle`, r.seconds, 15),
    atMost(`${name}: instances`, r.instances, 2 * r.needed),
    atMost(`${name}: median latency at the end, ms`, r.medianMs, 1_000),
    atMost(`${name}: seconds to scale in`, r.inSeconds, 60),
    atMost(`${name}: flaws`, r.flaws, 0),
  ]),
  samples: cured,
});
const named = await runAll(INCURABLE, naming);
report.add({
  title: 'Naming an overload',
  method:
    'The same topology, where no rescaling may or can help. The time is from the rise until health names the overload.',
  header: [
    'The step',
    'A second',
    'Named after, s',
    'Cause',
    'Node overloaded',
    'Alarms before, or rescalings',
  ],
  rows: named.map(({ scenario: { name, rates }, ...r }) => [
    name,
    rates.join(' → '),
    r.seconds,
    r.cause,
    String(r.isNodeMarked),
    r.flaws,
  ]),
  targets: named.flatMap(({ scenario: { name, cause }, ...r }) => [
    atMost(`${name}: seconds until named`, r.seconds, 5),
    atMost(`${name}: flaws`, r.flaws + Number(r.cause !== cause) + Number(!r.isNodeMarked), 0),
  ]),
  samples: named,
});
report.finish();
