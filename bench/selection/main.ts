// `npm run bench -- selection`: the experiment of the paper on dynamic algorithm selection, with real codecs.
// With `--link`, it is selection behind a link whose bandwidth changes.
import { mkdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { integerIn, numberIn } from '../../src/cli/flags.js';
import { codeOf, messageOf } from '../../src/platform/errors.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { chartSvg } from '../../src/tools/chart.js';
import { Report } from '../support/report.js';
import { changingLink, type LinkScenario, SCENARIOS } from './changing-link.js';
import { Device, usableCores } from './device.js';
import { Experiment, type Model, type Scenario, type Size } from './experiment.js';
import {
  againstThePaper,
  chartOf,
  comparisonTable,
  fixedTable,
  nameOf,
  profileTable,
  verdicts,
} from './report.js';
import type { TrialResult } from './trial.js';
import { startUplink } from './uplink.js';

const QUICK: Size = {
  cores: [1],
  rivals: [0, 0.4],
  loads: [0.4, 0.9, 1.6],
  framesAt: (rate) => Math.ceil(2.5 * rate),
  repetitions: 3,
  profileMs: 1_000,
  exhaustive: false,
};
const SMOKE: Size = {
  ...QUICK,
  rivals: [0],
  loads: [0.4, 1.6],
  framesAt: (rate) => rate,
  repetitions: 1,
  profileMs: 50,
};
const PAPER: Size = {
  ...QUICK,
  cores: [1, 2],
  framesAt: () => 5_000,
  repetitions: 10,
  profileMs: 2_000,
  exhaustive: true,
};

const flags = new Command('selection')
  .addOption(new Option('--smoke', 'two loads, to see that it runs').conflicts('paper'))
  .option('--paper', "the paper's 5,000 frames and ten repetitions, of every fixed choice: it takes days")
  .addOption(
    new Option('--link <scenario>', 'real nodes behind a changing link').choices(Object.keys(SCENARIOS)),
  )
  .option('--alone', 'with --link: leave the fixed choices out')
  .option('--cores <n>', 'a device with this many cores, instead of one', integerIn(1))
  .option('--taken <percent>', 'only this share of each core for another program', integerIn(0, 90))
  .option('--frames <n>', 'frames that count in each trial', integerIn(5))
  .option('--repetitions <n>', 'of each trial', integerIn(1))
  .option('--uplink <mbps>', 'the rate of each link', numberIn(0.1), 10)
  .option('--links <n>', 'how many links share the frames', integerIn(1, 64), 6)
  .option('--out <dir>', 'where the report and its charts go', 'bench/results/selection')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{
    smoke?: true;
    paper?: true;
    link?: LinkScenario;
    alone?: true;
    cores?: number;
    taken?: number;
    frames?: number;
    repetitions?: number;
    uplink: number;
    links: number;
    out: string;
  }>();

const { cores, taken, frames, repetitions } = flags;
const size: Size = {
  ...(flags.smoke ? SMOKE : flags.paper ? PAPER : QUICK),
  ...(cores && { cores: [cores] }),
  ...(taken !== undefined && { rivals: [taken / 100] }),
  ...(frames && { framesAt: () => frames }),
  ...(repetitions && { repetitions }),
};

const MODELS: Record<Model, string> = {
  ours: `Freshet's model: response time and transfer time, over ${flags.links} × ${flags.uplink} Mbit/s`,
  paper: "The paper's model: response time alone, with no limit on the link",
};

async function measureAll() {
  const uplink = await startUplink(flags.links, flags.uplink);
  const scenarios: Scenario[] = [];
  const profiles: string[] = [];
  let steps: TrialResult | undefined;
  for (const count of size.cores.filter((wanted) => wanted <= usableCores().length)) {
    const device = await Device.start(usableCores().slice(-count), size.profileMs);
    try {
      const experiment = new Experiment(device, uplink, size);
      profiles.push(`### On ${count} core(s)`, profileTable(device.profiles));
      for (const rival of size.rivals) scenarios.push(await experiment.scenario(rival));
      steps ??= await experiment.steps();
    } finally {
      await device.close();
    }
  }
  return { scenarios, profiles, steps: steps! };
}

function sectionOn(scenario: Scenario, model: Model): string[] {
  const file = `${model}-${scenario.cores}-cores-${100 * scenario.rival}-taken.svg`;
  writeFileSync(join(flags.out, file), chartSvg(chartOf(scenario, model)));
  const title = `On ${nameOf(scenario)}`;
  return [
    `### ${title}`,
    comparisonTable(scenario, model),
    fixedTable(scenario, model),
    `![${title}](${file})`,
  ];
}

async function paperExperiment(): Promise<void> {
  mkdirSync(flags.out, { recursive: true });
  const { scenarios, profiles, steps } = await withCleanup(measureAll);
  const report = [
    '# Selection',
    `Six simulated 1280×720 cameras, compress and encrypt with six tasks each, Node ${process.versions.node} on ${cpus()[0]?.model}.
The tasks, codecs and selector are the real ones, in one process with no broker or log. No frame is dropped.
Each sealed frame crosses the shaped TCP link that has the least waiting. Every contender has the same time to settle.
Latencies are means ± 90% confidence intervals, over ${size.repetitions > 1 ? `${size.repetitions} repetitions` : 'five batches of one run'}. CPU is that of all programs.
A fixed choice marked – was not run: it needs over twice the free CPU${size.exhaustive ? '' : ', or its idle time is already beaten, or its codec ran with a faster cipher'}.`,
    '## Profiles',
    ...profiles,
    ...(['ours', 'paper'] as const).flatMap((model) => [
      `## ${MODELS[model]}`,
      ...scenarios.flatMap((scenario) => sectionOn(scenario, model)),
    ]),
    '## Against the paper',
    againstThePaper(scenarios),
    "## Goals, in Freshet's model",
    verdicts(scenarios, steps),
  ].join('\n\n');
  writeFileSync(join(flags.out, 'README.md'), `${report}\n`);
  console.log(report);
  console.error(`The report and its charts are in ${flags.out}`);
}

async function linkExperiment(scenario: LinkScenario): Promise<void> {
  const report = new Report('Selection behind a changing link', join(flags.out, scenario));
  report.add(await changingLink(scenario, size.repetitions, !!flags.alone));
  report.finish();
}

try {
  await (flags.link ? linkExperiment(flags.link) : paperExperiment());
} catch (error) {
  console.error(`selection: ${codeOf(error) === 'ENOENT' ? 'it needs Linux and taskset' : messageOf(error)}`);
  process.exitCode = 1;
}
