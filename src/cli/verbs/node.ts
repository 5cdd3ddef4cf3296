import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { deferred } from '../../platform/async.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { Throttle } from '../../platform/throttle.js';
import type { NodeSettings } from '../../protocol/membership.js';
import { lockFolder } from '../../platform/lock.js';
import { nameSchema } from '../../api/options.js';
import { shown } from '../../transport/mqtt/faults.js';
import { addBrokerFlags, type BrokerFlags, brokerFrom } from '../broker-flags.js';
import { busOn } from '../bus.js';
import { clusterKeyFrom, keyFileOption, type KeyFlags, missingKey } from '../cluster-key.js';
import { dataDirOption, logFormatOption } from '../flags.js';
import { numericSetting } from '../node-settings.js';
import { stopOnClosedOutput } from '../output.js';
import { exitSoon, stopOnSignal } from '../signals.js';
import { warnOfStrayRejections } from '../stray-rejections.js';

const REPEAT_FAULT_MS = 600_000;

interface Flags extends BrokerFlags, KeyFlags, Partial<NodeSettings> {
  name?: string;
  tags?: string[];
  logFormat: 'text' | 'json';
}

function checkedName(text: string): string {
  const [issue] = nameSchema.safeParse(text).error?.issues ?? [];
  if (issue) throw new InvalidArgumentError(`In a name, ${issue.message}.`);
  return text;
}

const addTags = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text
    .split(',')
    .map((tag) => tag.trim())
    .filter(Boolean)
    .map(checkedName),
];

export default function node(command: Command): void {
  command
    .description('Join this machine to a cluster, and run what its coordinators deploy')
    .option('--name <name>', "unique in the cluster (default: the machine's host name)", checkedName)
    .option('--tags <tags>', 'what steps can ask for with on and onEach, with commas between', addTags)
    .option(
      '--timeout-ms <ms>',
      'the silence after which it is taken to be down (default: 5000)',
      numericSetting('timeoutMs'),
    )
    .option('--compress', 'compress what it sends and receives')
    .option(
      '--cpu-threshold <percent>',
      'the CPU use to stay under (default: 85)',
      numericSetting('cpuThreshold'),
    )
    .option(
      '--ram-threshold <percent>',
      'the RAM use to stay under (default: 85)',
      numericSetting('ramThreshold'),
    )
    .option('--uplink-mbps <n>', 'what its outgoing link carries', numericSetting('uplinkMbps'))
    .addOption(keyFileOption())
    .addOption(dataDirOption())
    .addOption(logFormatOption());
  addBrokerFlags(command).action(serve);
}

function settingsOf({
  timeoutMs,
  compress,
  cpuThreshold,
  ramThreshold,
  uplinkMbps,
}: Flags): Partial<NodeSettings> {
  const given = Object.entries({ timeoutMs, compress, cpuThreshold, ramThreshold, uplinkMbps });
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}

async function serve(flags: Flags): Promise<void> {
  const broker = brokerFrom(flags, process.env);
  if (!broker) throw new UsageError('give the broker of the cluster: --broker URL');
  const clusterKey = clusterKeyFrom(flags, process.env);
  if (!clusterKey) throw missingKey();
  const id = flags.name ?? hostname().split('.')[0]!;
  if (!nameSchema.safeParse(id).success || id === 'coordinator')
    throw new UsageError(`"${id}" cannot name a node: choose another --name`);
  const [tags, dataDir, log] = [flags.tags ?? [], resolve(flags.dataDir), stderrLogger(flags.logFormat)];
  const unlock = lockFolder(join(dataDir, 'node'), 'a node');
  const ended = deferred();
  warnOfStrayRejections(log);
  stopOnClosedOutput(stopOnSignal()).signal.addEventListener('abort', () => ended.resolve());

  // A node with work of its own goes on with it, whatever the broker says.
  const repeats = new Throttle(systemClock, 1, REPEAT_FAULT_MS);
  const onFatal = (message: string): void => {
    if (!repeats.admits(message)) return;
    void resumed.then(() =>
      running.hasWork() ? log('error', message) : ended.reject(new FreshetError(message)),
    );
  };
  const { startNode } = await import('../../worker/system.js');
  const openBus = busOn(broker, log, onFatal);
  const running = startNode(
    { id, tags, settings: settingsOf(flags), dataDir, clusterKey, onFatal },
    {
      broker,
      openBus,
      log,
      watchdog: { hangFile: join(dataDir, 'node', 'hung'), logFormat: flags.logFormat },
    },
  );
  const resumed = running.resume();
  try {
    const jobs = await resumed;
    log('info', `node ${id} is joining through ${broker.urls.map(shown).join(', ')}`);
    if (jobs.length > 0) log('info', `resuming ${jobs.join(', ')}`);
    await ended.promise;
  } finally {
    await running.stop();
    unlock();
    exitSoon();
  }
}
