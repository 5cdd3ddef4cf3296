import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Command } from 'commander';
import { FreshetError, UsageError } from '../../platform/errors.js';
import { replay as runReplay } from '../../tools/replay/replay.js';
import { scopeOf } from '../../tools/replay/scope.js';
import { addBrokerFlags, type BrokerFlags } from '../broker-flags.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { sendConsoleToStderr, stopOnClosedOutput } from '../output.js';
import { Outside } from '../replay/outside.js';
import { ReplayReport } from '../replay/report.js';
import { exitSoon, stopOnSignal } from '../signals.js';
import { parseTime } from '../time-flag.js';
import { readTopology } from '../topology-file.js';

interface Flags extends BrokerFlags {
  dataDir: string;
  from: number;
  to?: number;
  warmFrom?: number;
  sink?: string[];
  effects?: boolean;
  node?: string;
}

export default function replay(command: Command): void {
  command
    .description('Run a topology again over the input that its sources have kept, and print the results')
    .argument('<file>', 'a topology file, or the name of a shipped one')
    .requiredOption(
      '--from <time>',
      'the first arrival time: ISO 8601, or a span before now such as 2h',
      parseTime,
    )
    .option('--to <time>', 'the arrival time to stop before (default: now)', parseTime)
    .option('--sink <step>', 'also write to this sink; may be repeated', (name, names: string[] = []) => [
      ...names,
      name,
    ])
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
  const choices = { dataDir: resolve(flags.dataDir), sinks, effects, node };
  const scope = scopeOf((await readTopology(file)).topology, choices);
  const report = new ReplayReport(scope, { from, to, warmFrom }, sinks);
  const stop = stopOnClosedOutput(stopOnSignal());
  const scratch = mkdtempSync(join(tmpdir(), 'freshet-replay-'));
  process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));
  const outside = new Outside(scope, { ...flags, ...choices }, scratch, report, stop);
  try {
    const outcome = await runReplay(scope, {
      from,
      to,
      warmFrom,
      scratch,
      signal: stop.signal,
      publisher: outside.publisher,
      contextOf: (step) => outside.contextOf(step),
      sinkOf: (step) => outside.sinkOf(step),
      warn: (message) => report.warn(message),
      onRejected: (step, reason, tuple) => report.rejected(step, reason, tuple),
      onGap: (source, gap) => report.gap(source, gap),
      onProgress: (progress) => report.progress(progress),
    });
    report.finish(outcome);
  } catch (error) {
    if ((error as Error | undefined)?.name !== 'AbortError') throw error;
    throw new FreshetError('the replay was stopped before its end');
  } finally {
    await outside.close();
    exitSoon();
  }
}
