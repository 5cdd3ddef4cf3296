import { type Cancel, systemClock } from '../../platform/clock.js';
import type { Status } from '../../protocol/status.js';
import type { Job } from '../../server/job/job.js';
import { printJson } from '../output.js';
import { feedHint } from './feed-hint.js';
import type { RunFlags } from './flags.js';
import { planLines, progressLine, resultLines, summaryLines } from './text.js';

/** Updates are frequent at first, when someone is watching, and slow to a pace that suits a log. */
const UPDATE_MS = { first: 1_500, max: 10_000 };
const SLOWING = 1.25;

const print = (lines: string[]): void => void process.stdout.write(`${lines.join('\n')}\n`);

export function showFinalStatus(status: Status, { json }: RunFlags): void {
  if (json) printJson(status);
  else print(['', ...summaryLines(status)]);
}

/** Prints a job's progress on standard output. With `--json`, it prints the status, one a line. */
export class JobView {
  private cancelUpdate: Cancel | undefined;
  private lastLine = '';
  /** By sink: how many results it had at its last update. */
  private readonly shown = new Map<string, number>();

  constructor(
    private readonly job: Job,
    private readonly dashboardUrl: string,
    private readonly flags: RunFlags,
  ) {}

  follow(): void {
    this.job.on('state', (state, previous) => {
      // Updates go on through a rescale, so only a newly started version gets the plan and addresses.
      if (state === 'running' && previous !== 'rescaling') this.showStart();
    });
    this.job.on('draining', () => this.cancelUpdate?.());
  }

  private showStart(): void {
    const status = this.job.status();
    if (this.flags.json) printJson(status);
    else {
      const addresses = [`Broker     ${status.broker}`, `Dashboard  ${this.dashboardUrl}`];
      print([
        ...planLines(status),
        '',
        ...addresses,
        ...feedHint(status, this.flags, this.job.execution!.version.topology),
        `${status.ready ? 'Ready' : 'Running without the nodes that are away'}. Ctrl-C stops it.`,
        '',
      ]);
    }
    this.shown.clear();
    this.updateAfter(UPDATE_MS.first);
  }

  private updateAfter(ms: number): void {
    this.cancelUpdate = systemClock.after(ms, () => {
      this.updateAfter(Math.min(UPDATE_MS.max, ms * SLOWING));
      if (this.flags.json) printJson(this.job.status());
      else this.showProgress(this.job.status());
    });
  }

  private showProgress(status: Status): void {
    const line = progressLine(status);
    const news = status.sinks.filter(({ id, latency }) => latency.count !== (this.shown.get(id) ?? 0));
    if (line === this.lastLine && news.length === 0) return;
    this.lastLine = line;
    for (const { id, latency } of news) this.shown.set(id, latency.count);
    print([`${new Date(status.time).toTimeString().slice(0, 8)}  ${line}`, ...resultLines(news)]);
  }
}
