import { ResourceMonitor } from '../worker/resources/monitor.js';
import { FreshetError, UsageError } from '../platform/errors.js';
import type { Logger } from '../platform/logger.js';
import { Findings, type Sample, THOROUGH } from '../worker/profiling/findings.js';
import { measure } from '../worker/profiling/measure.js';
import { MAX_SAMPLE_BYTES } from '../worker/profiling/samples.js';
import { ProfileStore } from '../worker/profiling/store.js';
import { mainSourceOf, type Topology } from '../api/graph.js';
import { payloadsIn } from './feed/payloads.js';
import { loadTopology } from '../server/topology-file.js';

export interface ProfileOptions {
  /** Files of input. Without them, the topology's simulator supplies the samples. */
  samples?: string[];
  /** Each file is one payload. */
  whole?: boolean;
  topic?: string;
  dataDir: string;
}

export interface ProfileResult {
  topology: string;
  deviceType: string;
  /** Where the profiles are kept. */
  file: string;
  findings: Findings;
  /** The steps that have effects, or got no usable input. */
  unmeasured: string[];
}

/** Measures each implementation of a topology's steps on this machine, and stores the profiles. */
export async function profileTopology(
  file: string,
  options: ProfileOptions,
  log: Logger,
): Promise<ProfileResult> {
  const { topology, bundle } = await loadTopology(file);
  if (!options.samples && !topology.simulate)
    throw new UsageError(`${topology.name} has no simulator: give files of its input with --samples`);
  const samples = options.samples && (await readSamples(options.samples, topology, options, log));

  const findings = new Findings();
  const isComplete = await measure({ bundle, effort: THOROUGH, samples }, findings);
  if (!isComplete) throw new FreshetError(findings.problems.at(-1));
  if (findings.steps.size === 0) {
    const noInput = findings.sourceBytes.size === 0 ? 'no source reads the topic of the samples' : undefined;
    throw new FreshetError(
      `nothing was measured: ${findings.problems[0] ?? noInput ?? 'no step can run on samples'}`,
    );
  }
  for (const problem of findings.problems) log('warn', problem);
  const unmeasured = topology.steps.flatMap(({ kind, name }) =>
    kind === 'operator' && !findings.steps.has(name) ? name : [],
  );

  const deviceType = new ResourceMonitor().deviceType();
  const store = new ProfileStore({ dataDir: options.dataDir, deviceType, bundle, topology });
  await store.write(findings.list(), { thorough: true });
  return { topology: topology.name, deviceType, file: store.path, findings, unmeasured };
}

async function readSamples(
  files: string[],
  topology: Topology,
  options: ProfileOptions,
  log: Logger,
): Promise<Sample[]> {
  const [filter = '#'] = mainSourceOf(topology)?.source.topics ?? [];
  const samples: Sample[] = [];
  let bytes = 0;
  for (const file of files) {
    const warn = (problem: string): void => log('warn', `${file}: ${problem}`);
    for await (const { payload, topic, time } of payloadsIn(file, !!options.whole, warn)) {
      const name = options.topic ?? topic ?? filter.replace(/\{[^}]*\}|[+#]/g, 'sample');
      samples.push({ topic: name, payload: Buffer.from(payload), time });
      bytes += payload.length;
      if (samples.length >= THOROUGH.samples || bytes >= MAX_SAMPLE_BYTES) return samples;
    }
  }
  if (samples.length === 0) throw new FreshetError(`there are no samples in ${files.join(', ')}`);
  return samples;
}
