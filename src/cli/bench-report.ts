// Prints a benchmark's progress on standard error, and its result on standard output.
import { writeFileSync } from 'node:fs';
import { printable, stderrLogger } from '../platform/logger.js';
import type { BenchListener, BenchResult } from '../tools/bench/bench.js';
import type { Load, Phase } from '../tools/bench/search.js';
import type { Trial } from '../tools/bench/trials.js';
import { chartSvg, figure } from '../tools/chart.js';
import { aligned } from './format.js';
import { printJson } from './output.js';

const BAR_WIDTH = 36;
const PHASES: Record<Phase, string> = {
  ramp: 'raising the rate',
  overload: 'overloading it, so that it can scale, move and switch',
  bisection: 'narrowing in on the limit',
  curve: 'measuring latency below the limit',
};

const ms = (value: number | null): string => (value === null ? '-' : figure(value));

export class BenchProgress implements BenchListener {
  readonly log = stderrLogger();
  private phase: Phase | undefined;

  onLoad({ phase }: Load): void {
    if (phase !== this.phase) this.log('info', PHASES[(this.phase = phase)]);
  }

  onTrial({ rate, sustained, throughput, latency, changes }: Trial): void {
    for (const change of changes) this.log('info', `  ${change}`);
    const kept = latency.results > 0 ? `kept up, p99 ${ms(latency.p99)} ms` : 'kept up';
    const outcome = sustained ? kept : `the backlog grew, with about ${figure(throughput)} handled`;
    this.log('info', `  ${figure(rate)} a second: ${outcome}`);
  }
}

export function printResult(result: BenchResult, asJson: boolean): void {
  if (asJson) return printJson(jsonOf(result));
  const sections = [curveOf(result.points), sinksOf(result), verdictOf(result), notesOf(result)];
  const text = sections
    .flatMap((lines) => (lines.length > 0 ? lines.map(printable).join('\n') : []))
    .join('\n\n');
  process.stdout.write(`\n${text}\n`);
}

export function writeChart(file: string, { topology, points }: BenchResult): void {
  const svg = chartSvg({
    kind: 'line',
    title: `Latency of ${topology}`,
    xLabel: 'Messages a second',
    yLabel: 'Latency, ms',
    x: points.map(({ rate }) => rate),
    series: (['p50', 'p99'] as const).map((name) => ({
      name,
      values: points.map(({ latency }) => latency[name] ?? undefined),
    })),
    logY: true,
  });
  writeFileSync(file, svg);
}

function jsonOf(result: BenchResult): object {
  const { maxRate, bottleneck, isSettled, points } = result;
  return {
    maxRate,
    bottleneck: bottleneck.step,
    limitedBy: bottleneck.limitedBy,
    reason: bottleneck.reason,
    settled: isSettled,
    points: points.map(({ rate, sustained, latency: { p50, p99, ...rest } }) => ({
      rate,
      p50,
      p99,
      sustained,
      ...rest,
    })),
    notes: notesOf(result),
  };
}

/** The table, with a bar for each row on a logarithmic scale. */
function curveOf(points: readonly Trial[]): string[] {
  const values = points.flatMap(({ latency: { p50, p99 } }) => (p50 && p99 ? [p50, p99] : []));
  const [low, high] = [Math.min(...values) / 2, Math.max(...values)];
  const widthOf = (value: number | null): number =>
    value ? Math.round((BAR_WIDTH * Math.log(value / low)) / Math.log(high / low)) : 0;
  const [header, ...rows] = aligned(
    [
      ['messages/s', 'results', 'p50 ms', 'p99 ms'],
      ...points.map(({ rate, latency }) => [
        figure(rate),
        figure(latency.results),
        ms(latency.p50),
        ms(latency.p99),
      ]),
    ],
    0,
  );
  const bars = points.map(({ sustained, latency: { p50, p99 } }) => {
    const bar = '█'.repeat(widthOf(p50)).padEnd(widthOf(p99), '░');
    return sustained ? bar : `${bar} backlog grows`;
  });
  const key = values.length > 0 ? '  █ p50 ░ p99, on a log scale' : '';
  return [header + key, ...rows.map((row, i) => `${row}  ${bars[i]}`.trimEnd())];
}

/** Where sinks differ, the slow results of one may hide among the many of another. */
function sinksOf({ points, maxRate }: BenchResult): string[] {
  const { rate, latency } = points.findLast((point) => point.rate <= 0.8 * maxRate) ?? points[0]!;
  const sinks = Object.entries(latency.sinks);
  if (sinks.length < 2) return [];
  const rows = sinks.map(([sink, { results, p50, p99 }]) => [sink, figure(results), ms(p50), ms(p99)]);
  return aligned([[`sink, at ${figure(rate)}/s`, 'results', 'p50 ms', 'p99 ms'], ...rows], 1);
}

function verdictOf({
  topology,
  maxRate,
  isSettled,
  bottleneck: { step, limitedBy, reason },
}: BenchResult): string[] {
  const isOutside = limitedBy === 'generator' || limitedBy === 'broker';
  const rate = `${topology} sustains ${isOutside || !isSettled ? 'at least ' : ''}${figure(maxRate)} messages a second.`;
  if (limitedBy === null) return [rate, `The busiest step is ${step}.`];
  if (!isOutside) return [rate, `The limit is set by ${step}: ${reason}.`];
  return [
    rate,
    `The limit is set by the ${limitedBy}, not by the topology: ${reason}. The busiest step is ${step}.`,
  ];
}

function notesOf({ notes, isSettled, points }: BenchResult): string[] {
  const hasNoResults = points.every(({ latency }) => latency.results === 0);
  return [
    ...(isSettled ? [] : ['The time ran out before the limit was found exactly: give a longer --duration']),
    ...(hasNoResults ? ['No result reached a sink in so short a time, so there is no latency to show'] : []),
    ...notes,
  ];
}
