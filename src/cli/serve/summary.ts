// How the verbs that manage a server print a topology's condition.
import { printable } from '../../platform/logger.js';
import { jobNameOf, type JobSummary } from '../../server/job/status.js';
import { aligned } from '../format.js';
import { printJson } from '../output.js';

export function showSummary(summary: JobSummary, { json }: { json?: boolean }): void {
  if (json) printJson(summary);
  else console.log(`${jobNameOf(summary)}: version ${summary.version} is ${summary.state}.`);
}

export function summaryTable(summaries: JobSummary[]): string[] {
  const rowOf = (summary: JobSummary): string[] => {
    const { version, state, health } = summary;
    const [worst] = health.problems;
    const condition = worst ? `${health.state}: ${printable(worst.message)}` : health.state;
    return [
      jobNameOf(summary),
      String(version ?? '-'),
      state,
      state === 'stopped' && !worst ? '-' : condition,
    ];
  };
  return aligned([['topology', 'version', 'state', 'health'], ...summaries.map(rowOf)]);
}
