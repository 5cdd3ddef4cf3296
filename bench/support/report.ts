// A benchmark's report: printed as it grows, and kept as Markdown, JSON and charts.
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { type Chart, chartSvg } from '../../src/tools/chart.js';
import { type Cell, markdownTable } from './table.js';

export interface Target {
  what: string;
  figure: number;
  bound: 'at least' | 'at most' | 'under';
  limit: number;
}

export interface Section {
  title: string;
  method: string;
  header: string[];
  rows: Cell[][];
  charts?: Record<string, Chart>;
  targets?: Target[];
  /** Every measurement behind the table. */
  samples?: unknown;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

function isMet({ figure, bound, limit }: Target): boolean {
  return { 'at least': figure >= limit, 'at most': figure <= limit, under: figure < limit }[bound];
}

export class Report {
  private readonly hardware =
    `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB, ` +
    `${type()}, Node ${process.versions.node}; load average ${loadavg()[0]!.toFixed(1)} at the start`;
  private readonly sections: Section[] = [];
  private readonly text: string[] = [];

  constructor(
    title: string,
    private readonly folder: string,
  ) {
    mkdirSync(folder, { recursive: true });
    this.print(`# ${title}\n\nMeasured on ${this.hardware}.`);
  }

  add(section: Section): void {
    const { title, method, header, rows, charts = {} } = section;
    this.sections.push(section);
    this.print(`## ${title}\n\n${method}\n\n${markdownTable(header, rows)}`);
    for (const [name, chart] of Object.entries(charts)) {
      writeFileSync(join(this.folder, `${name}.svg`), chartSvg(chart));
      this.text.push(`![${chart.title}](${name}.svg)`);
    }
    this.save();
  }

  finish(): void {
    const rows = this.targets().map(({ what, figure, bound, limit, met }) => [
      what,
      figure,
      `${bound} ${+limit.toPrecision(3)}`,
      met ? 'met' : 'missed',
    ]);
    if (rows.length > 0) this.print(`## Targets\n\n${markdownTable(['What', 'Figure', 'Target', ''], rows)}`);
    this.save();
    console.error(`The report is in ${this.folder}`);
  }

  private targets(): (Target & { met: boolean })[] {
    return this.sections.flatMap(({ targets = [] }) => targets.map((one) => ({ ...one, met: isMet(one) })));
  }

  private print(text: string): void {
    this.text.push(text);
    console.log(`${text}\n`);
  }

  private save(): void {
    const { hardware, folder } = this;
    const sections = this.sections.map(({ title, header, rows, samples }) => ({
      title,
      header,
      rows,
      samples,
    }));
    const json = JSON.stringify({ hardware, targets: this.targets(), sections }, null, 2);
    writeFileSync(join(folder, 'results.json'), `${json}\n`);
    writeFileSync(join(folder, 'README.md'), `${this.text.join('\n\n')}\n`);
  }
}
