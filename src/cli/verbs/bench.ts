import { type Command, Option } from 'commander';
import { topicProblem } from '../../formats/topics.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import type { BenchOptions } from '../../tools/bench/bench.js';
import { checkWritable } from '../../tools/exit-files.js';
import { addClusterFlags } from '../cluster-flags.js';
import { checkedBy, dataDirOption, jsonOption, numberIn } from '../flags.js';
import { addInputFlags, rowsOption } from '../input-flags.js';
import { keyFileOption } from '../key-flags.js';
import { stopOnClosedOutput } from '../output.js';
import { jobConfigFrom, serverConfigFrom } from '../run/config.js';
import { addClusterBrokerFlags, addPlacementFlags, type RunFlags } from '../run/flags.js';
import { captureConsole } from '../service-output.js';
import { exitSoon, stopOnSignal } from '../signals.js';

type Flags = Omit<RunFlags, 'httpHost' | 'logFormat'> &
  Omit<BenchOptions, 'server' | 'job'> & { chart?: string };

export default function (command: Command): void {
  command
    .description('Find the highest input rate that a topology sustains, and its latency below that')
    .argument('<file>', 'a topology file, or the name of a shipped one, such as smooth')
    .optionsGroup('The benchmark:')
    .option('--effects', 'run the steps that read or write the outside world')
    .option('--duration <s>', 'the most time that the search may take', numberIn(10, 3_600), 90)
    .option('--chart <file>', 'write the latency curve there, as SVG')
    .addOption(jsonOption())
    .addOption(dataDirOption())
    .optionsGroup('Input:')
    .option('--samples <file>', "send these in place of the simulator's messages; read as by `feed`")
    .addOption(
      new Option('--topic <topic>', 'the topic of the samples (default: as for `feed`)').argParser(
        checkedBy(topicProblem),
      ),
    )
    .option('--whole', 'send the whole file as one payload, such as an image')
    .addOption(rowsOption());
  addPlacementFlags(addInputFlags(command));
  addClusterFlags(command.optionsGroup('Nodes:')).addOption(keyFileOption());
  addClusterBrokerFlags(command.optionsGroup('Broker:'), 'a free one, or 1883 with a cluster key').action(
    (file: string, flags: Flags) => run(file, flags).finally(exitSoon),
  );
}

async function run(file: string, flags: Flags): Promise<void> {
  if (flags.topic !== undefined && flags.samples === undefined)
    throw new UsageError('--topic needs --samples');
  checkWritable('--chart', flags.chart);
  const [{ bench }, { BenchProgress, printResult, writeChart }] = await Promise.all([
    import('../../tools/bench/bench.js'),
    import('../bench-report.js'),
  ]);
  const runFlags = { ...flags, topic: undefined, http: 0, httpHost: '127.0.0.1', logFormat: 'text' } as const;
  const job = jobConfigFrom(runFlags, process.env);
  // The usual port would attract real sensors, so it is taken only if remote nodes may need to find it.
  const port = flags.port ?? (job.clusterKey ? undefined : 0);
  const server = serverConfigFrom({ ...runFlags, port }, process.env, 'run');
  const { signal } = stopOnClosedOutput(stopOnSignal());
  // What the steps print at such rates would bury the progress.
  captureConsole(() => {});

  const result = await bench(file, { ...flags, server, job }, new BenchProgress(), signal).catch(
    (error: unknown) => {
      throw signal.aborted ? new FreshetError('the benchmark was stopped before its end') : error;
    },
  );
  printResult(result, !!flags.json);
  if (flags.chart !== undefined) writeChart(flags.chart, result);
}
