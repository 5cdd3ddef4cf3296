import type { Command } from 'commander';
import { findServer, sendCommand } from '../../server/client.js';
import { bundleTopology } from '../../server/topology-file.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { settingsFrom } from '../run/config.js';
import { addTopologyFlags, type TopologyFlags } from '../run/flags.js';
import { type JobFlags, readyWithinOption } from '../serve/flags.js';
import { showSummary } from '../serve/summary.js';

export default function (command: Command): void {
  command
    .description('Give the server a new topology, or a new version of one, and wait until it is ready')
    .argument('<file>', 'a topology file, or the name of a shipped one')
    .addOption(readyWithinOption())
    .addOption(dataDirOption())
    .addOption(jsonOption());
  addTopologyFlags(command).action(run);
}

async function run(file: string, flags: TopologyFlags & JobFlags & { readyWithin: number }): Promise<void> {
  const { fresh, discard, readyWithin } = flags;
  const settings = settingsFrom(flags);
  const server = findServer(flags.dataDir);
  const { source, bundle } = await bundleTopology(file);
  const upload = { source, bundle, settings, fresh, discard, readyWithinMs: 1_000 * readyWithin };
  showSummary(await sendCommand(server, 'deploy', upload), flags);
}
