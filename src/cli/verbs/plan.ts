import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { LIVE_AGGREGATE, LIVE_ALGORITHMS, type LiveAlgorithm } from '../../coordinator/placement/strategy.js';
import { AGGREGATES, DEFAULTS, HEURISTICS, type PlanOptions } from '../../planner/options.js';
import { codeOf, FreshetError, UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { planFile } from '../../tools/plan/files.js';
import { addClusterFlags, clusterConfigFrom, type ClusterFlags } from '../cluster-flags.js';
import { dataDirOption, integerIn, jsonOption, numberIn } from '../flags.js';
import { printJson } from '../output.js';
import { describeChange, planAsText } from '../plan/text.js';

interface Flags extends ClusterFlags, Pick<PlanOptions, 'aggregate' | 'heuristic' | 'kappa' | 'fromScratch'> {
  algorithm: LiveAlgorithm;
  dataDir: string;
  rate?: number;
  placement?: string;
  svg?: string;
  json?: boolean;
  timeLimit: number;
  memoryLimit: number;
  changes?: string;
  serve?: boolean;
  port?: number;
}

const DEFAULT_PORT = 8090;
const TOPOLOGY_FLAGS = ['nodes', 'cluster', 'rate', 'placement'] as const;

/** A source file, or a bare name such as `stats`. */
const isTopology = (file: string): boolean =>
  /\.[cm]?[jt]s$/.test(file) || (/^\w[\w-]*$/.test(file) && !existsSync(file));

function percentage(text: string): number {
  const value = numberIn(0, 100)(text.replace(/%$/, ''));
  if (value === 0) throw new InvalidArgumentError('Give a percentage above 0.');
  return value;
}

function optionsOf({ aggregate, algorithm, heuristic, kappa, fromScratch, ...limits }: Flags): PlanOptions {
  return {
    aggregate,
    algorithm: algorithm === 'round-robin' ? undefined : algorithm,
    heuristic,
    kappa,
    fromScratch,
    timeLimitMs: limits.timeLimit,
    memoryLimitMb: limits.memoryLimit,
  };
}

async function solveFile(file: string, flags: Flags): Promise<void> {
  const view = { aggregate: flags.aggregate };
  let last;
  for await (last of planFile(file, flags.changes, optionsOf(flags))) {
    const { problem, plan, change } = last;
    if (flags.json) printJson(plan);
    else
      console.log((change ? `\nAfter ${describeChange(change)}:\n` : '') + planAsText(problem, plan, view));
  }
  if (flags.svg === undefined || !last) return;
  const { planAsSvg } = await import('../plan/svg.js');
  await writeFile(flags.svg, planAsSvg(last.problem, last.plan, view));
}

async function serve(flags: Flags): Promise<void> {
  const { servePlanner } = await import('../../planner-service/service.js');
  const port = flags.port ?? DEFAULT_PORT;
  const service = await servePlanner({ port, planning: optionsOf(flags) }).catch((error: unknown) => {
    if (codeOf(error) !== 'EADDRINUSE') throw error;
    throw new FreshetError(`port ${port} is in use: choose another with --port`);
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void service.close());
  if (flags.json) printJson({ url: service.url });
  else
    stderrLogger()('info', `Planning at ${service.url}: POST a problem, or open a WebSocket. Ctrl-C stops.`);
}

async function explainTopology(file: string, flags: Flags): Promise<void> {
  if (flags.changes !== undefined) throw new UsageError('--changes needs a problem file, not a topology');
  const { explain } = await import('../plan/explain.js');
  const { dataDir, rate, algorithm, placement: placementFile } = flags;
  const planning = { ...optionsOf(flags), aggregate: flags.aggregate ?? LIVE_AGGREGATE };
  await explain(
    file,
    { ...clusterConfigFrom(flags), dataDir, rate, algorithm, placementFile, planning },
    flags,
  );
}

async function run(file: string | undefined, flags: Flags): Promise<void> {
  if (flags.port !== undefined && !flags.serve) throw new UsageError('--port needs --serve');
  if (file !== undefined && !flags.serve && isTopology(file)) return explainTopology(file, flags);
  const stray = TOPOLOGY_FLAGS.find((flag) => flags[flag] !== undefined);
  if (stray) throw new UsageError(`--${stray} needs a topology`);
  if (flags.algorithm === 'round-robin') throw new UsageError('--algorithm round-robin needs a topology');
  if (flags.serve) {
    if (file !== undefined) throw new UsageError('--serve takes its problems from clients, not from a file');
    return serve(flags);
  }
  if (file === undefined) throw new UsageError('give a problem file or a topology, or --serve');
  return solveFile(file, flags);
}

export default function (command: Command): void {
  const choice = (flag: string, help: string, values: readonly string[], usual: string): Option =>
    new Option(`--${flag} <name>`, help).choices(values).default(usual);
  command
    .description('Place operators on devices, for the least latency')
    .argument('[file]', 'a placement problem as JSON (- for standard input), or a topology to explain')
    .addOption(
      new Option(
        '--aggregate <name>',
        'cost a plan by its critical path, or by all paths (default: max, and sum for a topology)',
      ).choices(AGGREGATES),
    )
    .addOption(choice('algorithm', 'DAG*, or a baseline', LIVE_ALGORITHMS, DEFAULTS.algorithm))
    .addOption(choice('heuristic', 'the estimate that guides DAG*', HEURISTICS, DEFAULTS.heuristic))
    .option(
      '--kappa <percent>',
      "queue only this share of each partial plan's children",
      percentage,
      DEFAULTS.kappa,
    )
    .option(
      '--time-limit <ms>',
      'after this long, give the best plan so far',
      numberIn(0),
      DEFAULTS.timeLimitMs,
    )
    .option(
      '--memory-limit <mb>',
      'the same, for the memory of the queue',
      numberIn(0),
      DEFAULTS.memoryLimitMb,
    )
    .option('--changes <file>', 'plan again after each change in this file, one JSON a line')
    .option('--from-scratch', 'reuse nothing between changes')
    .option('--svg <file>', 'also draw the last plan')
    .addOption(
      new Option('--serve', 'answer problems over HTTP and WebSocket, on 127.0.0.1').conflicts([
        'changes',
        'svg',
      ]),
    )
    .option('--port <n>', `the port for --serve (default: ${DEFAULT_PORT})`, integerIn(0, 65_535))
    .addOption(jsonOption())
    .action(run);
  addClusterFlags(command.optionsGroup('For a topology:'))
    .option(
      '--rate <n>',
      "messages a second at each source (default: its simulator's)",
      numberIn(0.001, 1_000_000),
    )
    .option('--placement <file>', 'a node for some tasks or steps, as JSON')
    .addOption(dataDirOption());
}
