import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { nameSchema } from '../../api/options.js';
import { UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import type { NodeSettings } from '../../protocol/membership.js';
import { missingKeyError, nodeSettings } from '../../server/cluster-file.js';
import { warnOfStrayRejections } from '../../server/stray-rejections.js';
import { addBrokerFlags, type BrokerFlags, brokerFrom } from '../broker-flags.js';
import { dataDirOption, logFormatOption } from '../flags.js';
import { clusterKeyFrom, keyFileOption, type KeyFlags } from '../key-flags.js';
import { stopOnClosedOutput } from '../output.js';
import { exitSoon, stopOnSignal } from '../signals.js';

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

/** Parses a flag by the limits that the same setting has in a cluster file. */
function numericSetting(name: keyof typeof nodeSettings.shape): (text: string) => number {
  return (text) => {
    const value = text.trim() === '' ? NaN : Number(text);
    const [issue] = nodeSettings.shape[name].safeParse(value).error?.issues ?? [];
    if (issue) throw new InvalidArgumentError(`${issue.message}.`);
    return value;
  };
}

export default function (command: Command): void {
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
    .option('--uplink-mbps <n>', 'the bandwidth of its outgoing link', numericSetting('uplinkMbps'))
    .addOption(keyFileOption())
    .addOption(dataDirOption())
    .addOption(logFormatOption());
  addBrokerFlags(command).action(run);
}

function settingsOf(flags: Flags): Partial<NodeSettings> {
  const { timeoutMs, compress, cpuThreshold, ramThreshold, uplinkMbps } = flags;
  const given = Object.entries({ timeoutMs, compress, cpuThreshold, ramThreshold, uplinkMbps });
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}

async function run(flags: Flags): Promise<void> {
  const broker = brokerFrom(flags, process.env);
  if (!broker) throw new UsageError('give the broker of the cluster: --broker URL');
  const clusterKey = clusterKeyFrom(flags, process.env);
  if (!clusterKey) throw missingKeyError();
  const id = flags.name ?? hostname().split('.')[0]!;
  if (!nameSchema.safeParse(id).success || id === 'coordinator')
    throw new UsageError(`"${id}" cannot name a node: choose another --name`);

  const { tags = [], logFormat } = flags;
  const node = { id, tags, settings: settingsOf(flags), dataDir: resolve(flags.dataDir), clusterKey };
  const log = stderrLogger(logFormat);
  warnOfStrayRejections(log);
  const { signal } = stopOnClosedOutput(stopOnSignal());
  const { runRemoteNode } = await import('../../server/nodes/remote-node.js');
  await runRemoteNode({ node, broker, logFormat }, log, signal).finally(exitSoon);
}
