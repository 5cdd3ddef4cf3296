// What a load sends, and what must come back. Each input has a time of its own, which its results carry.
import type { Publication } from '../../../src/transport/mqtt/packets.js';
import { blockMean, kalmanFilter, lineForecast, perKey } from './formulas.js';
import { generatedRows, type Row, rowsIn } from './rows.js';

const FIRST_SECOND = 1_500_000_000;
const SMOOTH_SENSORS = 100;
const NOT_MEASUREMENTS = ['source', 'longitude', 'latitude'];

export const timeOf = (input: number): number => 1_000 * (FIRST_SECOND + input);

/** Takes seconds or milliseconds. */
export const inputAt = (time: number | string): number => Number(String(time).slice(0, 10)) - FIRST_SECOND;

/** A result: the last level of its topic, the name of its quantity, and its value. */
export type Expected = [output: string, name: string, value: number];

export interface Job {
  /** The output whose results show how far the input has been handled. */
  pace?: string;
  message(input: number): Publication;
  /** Called for each input in turn. Every result on the outputs named in `checks` must be one of these. */
  expect?(input: number): Expected[];
  checks?: string[];
}

export interface JobOrder {
  url: string;
  job: keyof typeof JOBS;
  file?: string;
}

function smooth(): Job {
  const filterOf = perKey(kalmanFilter);
  const topicOf = (input: number): string => `sensors/probe-${input % SMOOTH_SENSORS}`;
  const valueOf = (input: number): number => ((input * 7_919) % 401) / 10;
  return {
    pace: 'smoothed',
    checks: ['smoothed'],
    message: (input) => ({
      topic: topicOf(input),
      payload: `[{"n":"temperature","v":${valueOf(input)},"t":${timeOf(input) / 1_000}}]`,
    }),
    expect: (input) => [['smoothed', 'temperature', filterOf(topicOf(input))(valueOf(input))]],
  };
}

function looped(rows: Row[], pace?: string, topic = 'sensors/feed'): Job {
  return { pace, message: (input) => ({ topic, payload: rows[input % rows.length]!.at(timeOf(input)) }) };
}

function stats(rows: Row[]): Job {
  const seriesOf = perKey(() => ({ mean: blockMean(), filter: kalmanFilter(), line: lineForecast() }));
  function expect(input: number): Expected[] {
    const { entries } = rows[input % rows.length]!;
    const results: Expected[] = [];
    for (const { n: name, v } of entries) {
      if (NOT_MEASUREMENTS.includes(name)) continue;
      const { mean, filter, line } = seriesOf(entries[0]!.sv + name);
      const [average, forecast] = [mean(Number(v)), line(filter(Number(v)))];
      if (average !== undefined) results.push(['average', name, average]);
      if (forecast !== undefined) results.push(['forecast', name, forecast]);
    }
    return results;
  }
  return { ...looped(rows, 'forecast'), checks: ['average', 'forecast'], expect };
}

const JOBS = {
  smooth,
  stats,
  /** For a subscriber that only says how far it has read. */
  nothing: (rows: Row[]) => looped(rows, 'read'),
  etl: (rows: Row[]) => looped(rows, 'senml'),
  pred: (rows: Row[]) => looped(rows, 'class'),
  train: (rows: Row[]) => looped(rows, undefined, 'freshet/train/in/history'),
};

export async function jobFor({ job, file }: JobOrder): Promise<Job> {
  if (job === 'smooth') return smooth();
  if (file === undefined) return JOBS[job](await generatedRows());
  // A file may hold another dataset, whose results the formulas do not foresee.
  return { ...JOBS[job](await rowsIn(file)), expect: undefined, checks: undefined };
}
