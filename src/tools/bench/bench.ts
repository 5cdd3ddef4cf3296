// `freshet bench`: runs an instrumented copy of a topology as a job of its own, and searches for its limit.
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { type Bundle, bundleFile, unloadBundle } from '../../api/bundle.js';
import type { SourceStep, Topology } from '../../api/graph.js';
import { jobGraphOf } from '../../api/job-graph.js';
import { benchName, prefixFor } from '../../api/simulated.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { Status } from '../../protocol/status.js';
import type { JobConfig, ServerConfig } from '../../server/config.js';
import { JobManager } from '../../server/job-manager.js';
import { createVersion } from '../../server/job/version.js';
import type { OutputLine } from '../../server/output-file.js';
import { loadAndCheck, loadTopology, type TopologyFile } from '../../server/topology-file.js';
import type { Bottleneck } from './bottleneck.js';
import { Generator } from './generator.js';
import { checkRejections, notesOn } from './notes.js';
import { readSamples, type SampleOptions } from './samples.js';
import { openScratch } from './scratch.js';
import { type Load, search } from './search.js';
import { type Trial, Trials } from './trials.js';
import { inputPrefix } from './wire.js';

const READY_WITHIN_MS = 60_000;
const MAX_FIRST_RATE = 16;

export interface BenchOptions extends SampleOptions {
  samples?: string;
  effects?: boolean;
  /** The time for the search, in seconds. */
  duration: number;
  server: ServerConfig;
  job: JobConfig;
}

export interface BenchListener {
  log: Logger;
  onLoad(load: Load): void;
  onTrial(trial: Trial): void;
}

export interface BenchResult {
  topology: string;
  maxRate: number;
  bottleneck: Bottleneck;
  /** False if the time ran out before the limit was found to within a few percent. */
  isSettled: boolean;
  points: Trial[];
  notes: string[];
}

/** Rejects with the reason of `stop` if that aborts. Whatever happens, it leaves nothing behind. */
export async function bench(
  file: string,
  options: BenchOptions,
  listener: BenchListener,
  stop: AbortSignal,
): Promise<BenchResult> {
  const { topology, bundle } = await loadTopology(file);
  const sources = sourcesToFeed(topology, options);
  const samples =
    options.samples === undefined
      ? undefined
      : await readSamples(options.samples, options, sources, listener.log);
  unloadBundle(bundle);
  const instrumented = await instrumentedCopy(file, bundle);

  const failure = new AbortController();
  const timeUp = new AbortController();
  const signal = AbortSignal.any([stop, failure.signal, timeUp.signal]);
  const cleanUps: (() => unknown)[] = [];
  try {
    const scratch = openScratch(options.job.dataDir);
    cleanUps.push(() => scratch.close());
    const version = createVersion(instrumented, { ...options.job, dataDir: scratch.path, simulate: true });
    let isReady = false;
    // Once the load has begun, the job's warnings of an overload are expected.
    const show = ({ level, message, stream }: OutputLine): void =>
      void (!stream && (level === 'error' || !isReady) && listener.log(level, message));
    const manager = new JobManager({ ...options.server, dataDir: scratch.path }, show, version);
    cleanUps.push(() => manager.close());
    await manager.open();
    const job = manager.jobs.get(version.folder.name)!;
    job.on('state', (state) => state === 'failed' && failure.abort(job.failure!.error));
    await Promise.race([
      job.deploy(version, READY_WITHIN_MS).catch(() => {}),
      signal.aborted || once(signal, 'abort'),
    ]);
    signal.throwIfAborted();
    isReady = true;

    const { broker } = manager;
    const { coordinator } = job;
    const prefixes = prefixesOf(sources, coordinator.status());
    const generator = new Generator({ bundle, samples, broker, prefixes }, (error) => failure.abort(error));
    cleanUps.push(() => generator.close());
    const trials = new Trials({
      topology: version.topology,
      sources: [...prefixes.keys()],
      coordinator,
      generator,
      signal,
    });
    cleanUps.push(() => trials.close());

    const [totalMs, start] = [1_000 * options.duration, systemClock.monotonic()];
    const tooSlow = new FreshetError(
      `no rate was sustained within ${options.duration} s: give a longer --duration`,
    );
    cleanUps.push(systemClock.after(totalMs, () => timeUp.abort(tooSlow)));
    await trials.open(broker);
    const { limit, clearFailure, isSettled, points } = await search<Trial>({
      firstRate: Math.min(MAX_FIRST_RATE, 1_000 / trials.drainMs),
      totalMs,
      elapsedMs: () => systemClock.monotonic() - start,
      async offer(load) {
        listener.onLoad(load);
        const trial = await trials.offer(load).catch((error: unknown) => {
          if (error !== tooSlow) throw error;
        });
        checkRejections(topology, coordinator.status());
        if (trial) listener.onTrial(trial);
        return trial ?? undefined;
      },
    });
    if (!limit) throw tooSlow;
    const notes = notesOn(topology, coordinator.status());
    return {
      topology: topology.name,
      maxRate: limit.rate,
      bottleneck: (clearFailure ?? limit).bottleneck,
      isSettled,
      points,
      notes,
    };
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}

/** Refuses a topology that cannot be measured as asked. */
function sourcesToFeed({ name, steps, simulate }: Topology, options: BenchOptions): SourceStep[] {
  const withEffects = steps.filter((step) => step.kind === 'operator' && step.operator.effects);
  if (withEffects.length > 0 && !options.effects) {
    const names = withEffects.map((step) => `"${step.name}"`).join(', ');
    throw new FreshetError(
      `${names} would read or write the outside world, at the highest rate possible: give --effects to allow that`,
    );
  }
  if (!simulate && options.samples === undefined)
    throw new UsageError(`"${name}" has no simulator: give its input as --samples FILE --topic TOPIC`);
  const sources = steps.filter(
    (step): step is SourceStep => step.kind === 'source' && !!step.source.fromMessage,
  );
  if (sources.length > 0) return sources;
  throw new FreshetError(
    `no source of "${name}" can take simulated or sample messages: give one a fromMessage`,
  );
}

/** The copy has a random name, which keeps its topics, and its folders on remote nodes, apart from any other job's. */
async function instrumentedCopy(source: string, { file }: Bundle): Promise<TopologyFile> {
  const entry = [
    `import topology from ${JSON.stringify(file)};`,
    `import { instrument } from ${JSON.stringify(fileURLToPath(new URL('./instrument.js', import.meta.url)))};`,
    `export default instrument(topology, '${benchName()}');`,
  ].join('\n');
  const { bundle } = await bundleFile(file, entry);
  try {
    return { source, bundle, files: [], topology: jobGraphOf(await loadAndCheck(bundle)) };
  } finally {
    unloadBundle(bundle);
  }
}

function prefixesOf(sources: readonly SourceStep[], { topology, tasks }: Status): Map<string, string[]> {
  return new Map(
    sources.map(({ name, onEach }) => {
      const nodes = tasks.flatMap(({ operator, node }) => (operator === name && node ? node : []));
      return [name, nodes.map((node) => prefixFor(true) + inputPrefix(topology, name, onEach && node))];
    }),
  );
}
