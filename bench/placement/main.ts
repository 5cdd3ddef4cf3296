// `npm run bench -- placement [FOLDER]`: the DAG* paper's comparisons, as tables and charts.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, join } from 'node:path';
import { Command, Option } from 'commander';
import { integerIn, numberIn } from '../../src/cli/flags.js';
import { readProblem } from '../../src/tools/plan/files.js';
import { plan, type Aggregate, type PlanOptions } from '../../src/planner-service/index.js';
import { AGGREGATES } from '../../src/planner/options.js';
import { FreshetError, messageOf } from '../../src/platform/errors.js';
import { chartSvg } from '../../src/tools/chart.js';
import { markdownTable } from '../support/table.js';
import { afterChanges, againstBaselines, byKappa, type Group, type Result } from './experiments.js';
import { generate, WORKFLOWS, type Shape, type Workflow } from './problems.js';
import { againstBestKnown } from './tight.js';

const command = new Command('placement')
  .argument('[folder]', 'problem files to use in place of generated ones')
  .addOption(new Option('--aggregate <name>').choices(AGGREGATES).default('sum'))
  .addOption(
    new Option('--tight', 'plan hard problems under sum, against their best known costs').conflicts([
      'aggregate',
      'seeds',
    ]),
  )
  .option('--seeds <n>', 'generated problems for each workflow and network', integerIn(1), 2)
  .option('--time-limit <ms>', 'for each plan', numberIn(1), 250)
  .option('--out <dir>', 'where the report and its charts go', 'bench/results/placement')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const flags = command.opts<{
  aggregate: Aggregate;
  seeds: number;
  timeLimit: number;
  out: string;
  tight?: true;
}>();
const options: PlanOptions = { aggregate: flags.aggregate, timeLimitMs: flags.timeLimit };

type Experiments = Record<string, () => Result>;

function generated(): Experiments {
  const workflows = Object.keys(WORKFLOWS) as Workflow[];
  const group = (shape: Shape, size: number): Group => ({
    name: `${shape}-${size}`,
    problems: workflows.flatMap((workflow, w) =>
      Array.from({ length: flags.seeds }, (_, seed) =>
        generate(workflow, shape, size, seed * workflows.length + w),
      ),
    ),
  });
  const compare = (title: string, shape: Shape, sizes: number[]) => () =>
    againstBaselines(
      title,
      sizes.map((size) => group(shape, size)),
      options,
    );
  return {
    tree: compare('Tree networks', 'tree', [7, 15, 31, 1023]),
    star: compare('Star networks', 'star', [7, 15, 31]),
    routed: compare('Networks with routers', 'routed', [7, 15, 31]),
    uniform: compare('Uniform costs', 'uniform', [7, 15]),
    kappa: () => byKappa(group('tree', 31).problems, options),
    // Small enough for the paper's heuristic to finish, without which there is no search to resume.
    changes: () => afterChanges(group('tree', 7).problems, options),
  };
}

async function fromFolder(folder: string): Promise<Experiments> {
  const groups: Group[] = [];
  for (const file of readdirSync(folder)
    .filter((name) => name.endsWith('.json'))
    .sort()) {
    try {
      const problem = await readProblem(join(folder, file));
      plan(problem, options);
      groups.push({ name: basename(file, '.json'), problems: [problem] });
    } catch (error) {
      if (!(error instanceof FreshetError)) throw error;
      console.error(`Skipping ${file}: ${error.message}`);
    }
  }
  if (groups.length === 0) throw new FreshetError(`${folder} holds no placement problem`);
  const all = groups.flatMap(({ problems }) => problems);
  const resumable = all.filter((problem) => plan(problem, { ...options, heuristic: 'paper' }).optimal);
  return {
    baselines: () => againstBaselines('DAG* and the baselines', groups, options),
    kappa: () => byKappa(all, options),
    changes: () => afterChanges(resumable, options),
  };
}

function report(experiments: Experiments): void {
  const sections: string[] = [];
  const print = (section: string): void => {
    sections.push(section);
    console.log(`${section}\n`);
  };
  mkdirSync(flags.out, { recursive: true });
  print(`# Placement

Aggregate \`${flags.aggregate}\`, at most ${flags.timeLimit} ms a plan, Node ${process.versions.node} on ${cpus()[0]?.model}.
Figures are means ± standard errors. A search that did not finish counts with its best plan and its iterations so far.`);
  for (const [name, run] of Object.entries(experiments)) {
    const { title, header, rows, charts } = run();
    print(`## ${title}\n\n${markdownTable(header, rows)}`);
    for (const [measure, chart] of Object.entries(charts)) {
      writeFileSync(join(flags.out, `${name}-${measure}.svg`), chartSvg(chart));
      sections.push(`![${title}: ${measure}](${name}-${measure}.svg)`);
    }
  }
  writeFileSync(join(flags.out, 'README.md'), `${sections.join('\n\n')}\n`);
  console.error(`The report and its charts are in ${flags.out}`);
}

const [folder] = command.args;
try {
  if (flags.tight) report({ tight: () => againstBestKnown(flags.timeLimit) });
  else report(folder === undefined ? generated() : await fromFolder(folder));
} catch (error) {
  console.error(`placement: ${messageOf(error)}`);
  process.exitCode = 1;
}
