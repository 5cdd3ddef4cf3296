import type { Command } from 'commander';
import { printable } from '../../platform/logger.js';
import type { JobSettings } from '../../server/config.js';
import { listVersions } from '../../tools/versions.js';
import { aligned, quoted } from '../format.js';
import { printJson } from '../output.js';
import { addJobFlags, type JobFlags } from '../serve/flags.js';

export default function (command: Command): void {
  addJobFlags(command.description("List a topology's kept versions, oldest first")).action(run);
}

/** The flags that gave these settings. */
function flagsOf(settings: JobSettings): string[] {
  const { simulate, simulatedRate, topicOverride, selection, algorithm, replan, placementFile } = settings;
  return [
    simulate && '--simulate',
    simulatedRate && `--rate ${simulatedRate}`,
    topicOverride && `--topic ${quoted(topicOverride)}`,
    selection !== 'mmkp' && `--selection ${selection}`,
    algorithm !== 'dagstar' && `--algorithm ${algorithm}`,
    placementFile && `--placement ${quoted(placementFile)}`,
    !replan && '--no-replan',
  ].filter((flag) => typeof flag === 'string');
}

async function run(name: string | undefined, { dataDir, json }: JobFlags): Promise<void> {
  const versions = await listVersions(dataDir, name);
  if (json) return versions.forEach(printJson);
  if (versions.length === 0) return console.error('No version has run yet.');
  const rows = versions.map(({ version, current, deployedAt, source, digest, settings }) => [
    `${version}${current ? ' (current)' : ''}`,
    new Date(deployedAt).toISOString(),
    digest.slice(0, 12),
    printable([quoted(source), ...flagsOf(settings)].join(' ')),
  ]);
  console.log(aligned([['version', 'deployed', 'code', 'from'], ...rows]).join('\n'));
}
