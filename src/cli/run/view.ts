import { type Cancel, systemClock } from '../../platform/clock.js';
import type { Status } from '../../protocol/status.js';
import type { Topology } from '../../api/graph.js';
import { printJson } from '../flags.js';
import { feedHint } from './feed-hint.js';
import type { RunFlags } from './flags.js';
import { planLines, progressLine, resultLines, summaryLines } from './text.js';

/** Often at first, when someone is watching, and then at a pace that suits a log. */
const UPDATE_MS = { first: 1_500, most: 10_000 };
const SLOWING = 1.25;

const print = (lines: string[]): void => void process.stdout.write(`${lines.join('\n')}\n`);

/** What a run shows on standard output. With `--json`, that is its status, a line at a time. */
export class View {
  private cancel: Cancel | undefined;
  private lastLine = '';
  private shown = new Map<string, number>();

  constructor(
    private readonly flags: RunFlags,
    private readonly status: () => Status,
  ) {}

  showStart(dashboardUrl: string, topology: Topology): void {
    const status = this.status();
    if (this.flags.json) printJson(status);
    else {
      const addresses = [`Broker     ${status.broker}`, `Dashboard  ${dashboardUrl}`];
      print([
        ...planLines(status),
        '',
        ...addresses,
        ...feedHint(status, this.flags, topology),
        `${status.ready ? 'Ready' : 'Running without the nodes that are away'}. Ctrl-C stops it.`,
        '',
      ]);
    }
    this.shown = new Map();
    this.updateAfter(UPDATE_MS.first);
  }

  pause(): void {
    this.cancel?.();
  }

  showEnd(status: Status): void {
    if (this.flags.json) printJson(status);
    else print(['', ...summaryLines(status)]);
  }

  private updateAfter(ms: number): void {
    this.cancel = systemClock.after(ms, () => {
      this.updateAfter(Math.min(UPDATE_MS.most, ms * SLOWING));
      if (this.flags.json) printJson(this.status());
      else this.showProgress(this.status());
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
