// Which part of a topology a replay can run in a data directory, and on which logs.
import { FreshetError, UsageError } from '../../platform/errors.js';
import { edgesOf, reachable, type SourceStep, type Step, stepsFrom, type Topology } from '../../api/graph.js';
import { prefixFor } from '../../api/simulated.js';
import { jobFolders, logPath, logsIn } from '../../worker/logs/layout.js';

export interface KeptLog {
  source: string;
  path: string;
  /** For a source with `onEach`, the node whose copy this is. */
  node?: string;
}

export interface ScopeOptions {
  dataDir: string;
  /** The sinks to write to. */
  sinks: readonly string[];
  effects: boolean;
  /** Of the sources with `onEach`, only this node's copies. */
  node?: string;
}

export interface Scope {
  whole: Topology;
  /** `whole`, without the steps that cannot run. */
  topology: Topology;
  logs: KeptLog[];
  simulated: boolean;
  /** The steps that keep state or lead to one that does. They need the input from around the range too. */
  warmed: Set<string>;
  warnings: string[];
}

export const isWindow = (step: Step): boolean => step.kind === 'operator' && !!step.operator.windowMs;

const hasState = (step: Step): boolean => step.kind === 'operator' && !!step.operator.state;

const namesOf = (steps: readonly Step[]): string[] => steps.map(({ name }) => name);

/** These steps, and those that lead to one of them. */
function upstreamOf(topology: Topology, names: Iterable<string>): Set<string> {
  const reversed = edgesOf(topology).map(({ from, to }) => ({ from: to, to: from }));
  return reachable(names, reversed);
}

/** A source's logs under its present name, or else under the first of its former names that has any. */
function logsOf(source: SourceStep, job: string, { dataDir, node: only }: ScopeOptions): KeptLog[] {
  for (const name of [source.name, ...(source.was ?? [])]) {
    const logs = jobFolders(dataDir, job).flatMap((folder) =>
      logsIn(folder).flatMap((log) => {
        const [step, node] = log.id.split('@');
        const isWanted = log.kind === 'source' && step === name && (!node || !only || node === only);
        return isWanted ? { source: source.name, path: logPath(folder, log), node } : [];
      }),
    );
    if (logs.length > 0) return logs;
  }
  return [];
}

/** Why a step cannot run, whatever comes before it. */
function obstacleOf(
  step: Step,
  logs: readonly KeptLog[],
  { dataDir, effects }: ScopeOptions,
): string | undefined {
  if (step.kind === 'source' && !logs.some(({ source }) => source === step.name))
    return `"${step.name}" has no log in ${dataDir}: if it is on a remote node, replay there, with that node's --data-dir`;
  if (step.kind === 'operator' && step.operator.effects && !effects)
    return `"${step.name}" reads or writes the outside world: give --effects to run it`;
  return undefined;
}

export function replayScopeOf(whole: Topology, choices: ScopeOptions): Scope {
  const sinks = namesOf(whole.steps.filter(({ kind }) => kind === 'sink'));
  if (sinks.length === 0) throw new FreshetError(`"${whole.name}" has no sink, so a replay has no results`);
  const unknown = choices.sinks.find((name) => !sinks.includes(name));
  if (unknown !== undefined) throw new UsageError(`there is no sink "${unknown}", only ${sinks.join(', ')}`);

  const find = (simulated: boolean): KeptLog[] =>
    whole.steps.flatMap((step) =>
      step.kind === 'source' ? logsOf(step, prefixFor(simulated) + whole.name, choices) : [],
    );
  const simulated = find(false).length === 0;
  const found = find(simulated);

  const warnings: string[] = [];
  const fedSinks = new Set(sinks);
  for (const step of whole.steps) {
    const obstacle = obstacleOf(step, found, choices);
    if (!obstacle) continue;
    const lost = namesOf(stepsFrom(whole, step.name)).filter((name) => fedSinks.delete(name));
    if (fedSinks.size === 0 || lost.some((name) => choices.sinks.includes(name)))
      throw new FreshetError(obstacle);
    if (lost.length > 0) warnings.push(`${lost.join(', ')} will get no results, since ${obstacle}`);
  }
  const needed = upstreamOf(whole, fedSinks);
  const topology = { ...whole, steps: whole.steps.filter(({ name }) => needed.has(name)) };
  const logs = found.filter(({ source }) => needed.has(source));
  warnings.push(...checkCopies(topology, logs));
  const warmed = upstreamOf(topology, namesOf(topology.steps.filter(hasState)));
  return { whole, topology, logs, simulated, warmed, warnings };
}

/** A replay has one task for each step, and only the copies of a source that are in its data directory. */
function checkCopies(topology: Topology, logs: readonly KeptLog[]): string[] {
  const nodes = [...new Set(logs.flatMap(({ node }) => node ?? []))];
  const copied = topology.steps.find((step) => step.onEach && (step.kind === 'sink' || hasState(step)));
  if (copied && nodes.length > 1)
    throw new UsageError(`"${copied.name}" runs on each of ${nodes.join(', ')}: choose one with --node`);
  const copiedSources = topology.steps.filter(({ kind, onEach }) => kind === 'source' && onEach);
  const fed = reachable(namesOf(copiedSources), edgesOf(topology));
  const shared = topology.steps.find((step) => fed.has(step.name) && !step.onEach && hasState(step));
  if (!shared) return [];
  return [
    `"${shared.name}" gets only what ${nodes.join(', ')} took in, so a key that other nodes also feed is incomplete`,
  ];
}
