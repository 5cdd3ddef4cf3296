import { resolve } from 'node:path';
import type { Command } from 'commander';
import { UsageError } from '../../platform/errors.js';
import { loadTopology } from '../../server/topology-file.js';
import { runReplay } from '../../tools/replay/environment.js';
import { replayScopeOf } from '../../tools/replay/scope.js';
import { addBrokerFlags, type BrokerFlags, describeBroker } from '../broker-flags.js';
import { dataDirOption, jsonOption, repeatable } from '../flags.js';
import { sendConsoleToStderr, stopOnClosedOutput } from '../output.js';
import { ReplayReport } from '../replay-report.js';
import { exitSoon, stopOnSignal } from '../signals.js';
import { parseTime } from '../time-flag.js';

interface Flags extends BrokerFlags {
  dataDir: string;
  from: number;
  to?: number;
  warmFrom?: number;
  sink?: string[];
  effects?: boolean;
  node?: string;
}

export default function (command: Command): void {
  command
    .description('Run a topology again over the input that its sources have kept, and print the results')
    .argument('<file>', 'a topology file, or the name of a shipped one')
    .requiredOption(
      '--from <time>',
      'the first arrival time: ISO 8601, or a span before now such as 2h',
      parseTime,
    )
    .option('--to <time>', 'the arrival time to stop before (default: now)', parseTime)
    .option('--sink <step>', 'also write to this sink; may be repeated', repeatable(String))
    .option('--effects', 'run the steps that read or write the outside world')
    .option(
      '--warm-from <time>',
      'warm state on the input from here on (default: all that is kept)',
      parseTime,
    )
    .option('--node <id>', "of a source with onEach, read only this node's copy");
  addBrokerFlags(command).addOption(dataDirOption()).addOption(jsonOption()).action(run);
}

async function run(file: string, flags: Flags): Promise<void> {
  const { from, to = Date.now(), warmFrom = -Infinity, sink: sinks = [], effects = false, node } = flags;
  if (from >= to) throw new UsageError('--from must be before --to');
  if (warmFrom > from) throw new UsageError('--warm-from must not be after --from');
  sendConsoleToStderr();
  const dataDir = resolve(flags.dataDir);
  const scope = replayScopeOf((await loadTopology(file)).topology, { dataDir, sinks, effects, node });
  const config = { from, to, warmFrom, dataDir, sinks, broker: describeBroker(flags, process.env) };
  const report = new ReplayReport(scope, config, sinks);
  await runReplay(scope, config, report, stopOnClosedOutput(stopOnSignal())).finally(exitSoon);
}
