import type { Command } from 'commander';
import { printable } from '../../platform/logger.js';
import { findLiveJob, getJson } from '../../server/client.js';
import type { JobStatus } from '../../server/job/status.js';
import { listLiveJobs } from '../../tools/servers.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { printJson, warn } from '../output.js';
import { planLines, progressLine, resultLines } from '../run/text.js';
import type { JobFlags } from '../serve/flags.js';
import { summaryTable } from '../serve/summary.js';

export default function (command: Command): void {
  command
    .description('Show the topologies of a live `serve` or `run`')
    .argument('[name]', 'show this topology in full')
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action((name: string | undefined, flags: JobFlags) =>
      name === undefined ? list(flags) : show(name, flags),
    );
}

async function list({ dataDir, json }: JobFlags): Promise<void> {
  const { jobs: summaries, standby } = await listLiveJobs(dataDir);
  if (standby) warn(standby);
  if (json) summaries.forEach(printJson);
  else if (summaries.length === 0)
    console.log('The server has no topology. Add one with `freshet deploy FILE`.');
  else console.log(summaryTable(summaries).join('\n'));
}

async function show(name: string, { dataDir, json }: JobFlags): Promise<void> {
  const status = await getJson<JobStatus>(findLiveJob(dataDir, name), '/api/status');
  if (json) return printJson(status);
  const problems = status.health.problems.map(
    ({ severity, message }) => `${severity}: ${printable(message)}`,
  );
  const work = [...planLines(status), '', progressLine(status), ...resultLines(status.sinks)];
  const parts = [summaryTable([status]), problems.slice(1), status.tasks.length > 0 ? work : []];
  console.log(parts.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n'));
}
