import type { Command } from 'commander';
import { printable } from '../../platform/logger.js';
import { findLiveJob, getJson, liveServers, nothingRunning } from '../../server/client.js';
import { serverFolderOf } from '../../server/job-folder.js';
import { liveRunOf } from '../../server/run-record.js';
import type { JobStatus, JobSummary } from '../../server/job/status.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { printJson } from '../output.js';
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
  const servers = liveServers(dataDir);
  if (servers.length === 0) throw nothingRunning(dataDir);
  const lists = await Promise.all(servers.map((server) => getJson<JobSummary[]>(server, '/api/topologies')));
  const summaries = lists.flat();
  const standby = liveRunOf(serverFolderOf(dataDir))?.standby;
  if (standby) console.error(`freshet: ${printable(standby)}`);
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
