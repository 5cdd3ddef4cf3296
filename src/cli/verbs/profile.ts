import type { Command } from 'commander';
import { ResourceMonitor } from '../../worker/resources/monitor.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { Findings, type Sample, THOROUGH } from '../../worker/profiling/findings.js';
import { measure } from '../../worker/profiling/measure.js';
import { MAX_SAMPLE_BYTES } from '../../worker/profiling/samples.js';
import { ProfileStore } from '../../worker/profiling/store.js';
import type { Profiles } from '../../selection/profile.js';
import { mainSourceOf, type Topology } from '../../api/graph.js';
import { linePayloads, wholePayload } from '../../tools/feed/payloads.js';
import { dataDirOption, jsonOption, printJson } from '../flags.js';
import { readTopology } from '../topology-file.js';

interface Flags {
  samples?: string[];
  whole?: boolean;
  topic?: string;
  dataDir: string;
  json?: boolean;
}

const log = stderrLogger();

export default function profile(command: Command): void {
  command
    .description("Measure each implementation of a topology's steps on this machine, and keep the profiles")
    .argument('<file>', 'a topology file, or the name of a shipped one')
    .option(
      '--samples <files...>',
      "one payload a line, or recordings by peek (default: the topology's simulator)",
    )
    .option('--whole', 'take each file of samples as one payload, such as an image')
    .option(
      '--topic <topic>',
      'the topic of the samples (default: as recorded, or one that the topology reads)',
    )
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(run);
}

async function readSamples(files: string[], topology: Topology, flags: Flags): Promise<Sample[]> {
  const [filter = '#'] = mainSourceOf(topology)?.source.topics ?? [];
  const samples: Sample[] = [];
  let bytes = 0;
  for (const file of files) {
    const warn = (problem: string): void => log('warn', `${file}: ${problem}`);
    for await (const { payload, topic, time } of flags.whole
      ? wholePayload(file)
      : linePayloads(file, warn)) {
      const name = flags.topic ?? topic ?? filter.replace(/\{[^}]*\}|[+#]/g, 'sample');
      samples.push({ topic: name, payload: Buffer.from(payload), time });
      bytes += payload.length;
      if (samples.length >= THOROUGH.samples || bytes >= MAX_SAMPLE_BYTES) return samples;
    }
  }
  if (samples.length === 0) throw new FreshetError(`there are no samples in ${files.join(', ')}`);
  return samples;
}

const figure = (value: number): string => String(value >= 100 ? Math.round(value) : +value.toPrecision(3));

function asTable(profiles: Profiles): string {
  const rows = [
    ['step', 'implementation', 'ms', 'CPU ms', 'main thread ms', 'bytes in', 'results', 'bytes out'],
    ...[...profiles].flatMap(([step, byName]) =>
      [...byName].map(([name, p]) => [
        ...[step, name],
        ...[p.serviceMs, p.cpuMs, p.mainThreadMs, p.inputBytes, p.selectivity, p.outputBytes].map(figure),
      ]),
    ),
  ];
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)));
  const pad = (cell: string, column: number): string =>
    cell[column < 2 ? 'padEnd' : 'padStart'](widths[column]!);
  return rows.map((row) => row.map(pad).join('  ')).join('\n');
}

async function run(file: string, flags: Flags): Promise<void> {
  if (!flags.samples && (flags.whole || flags.topic))
    throw new UsageError('--whole and --topic need --samples');
  const { topology, bundle } = await readTopology(file);
  if (!flags.samples && !topology.simulate)
    throw new UsageError(`${topology.name} has no simulator: give files of its input with --samples`);
  const samples = flags.samples && (await readSamples(flags.samples, topology, flags));

  const findings = new Findings();
  const isWhole = await measure({ bundle, effort: THOROUGH, samples }, findings);
  if (!isWhole) throw new FreshetError(findings.problems.at(-1));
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
  const store = new ProfileStore({ dataDir: flags.dataDir, deviceType, bundle, topology });
  await store.write(findings.list(), { thorough: true });
  if (flags.json) {
    const profiles = findings.list().flatMap((found) => {
      return 'profile' in found
        ? { step: found.step, implementation: found.implementation, ...found.profile }
        : [];
    });
    return printJson({ topology: topology.name, deviceType, file: store.path, profiles, unmeasured });
  }
  console.log(`${topology.name} on ${deviceType}, for each input tuple:\n\n${asTable(findings.steps)}\n`);
  if (unmeasured.length > 0)
    console.log(`Not measured, for having effects or no usable input: ${unmeasured.join(', ')}`);
  console.log(`Kept in ${store.path}`);
}
