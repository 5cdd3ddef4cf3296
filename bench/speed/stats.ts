import type { Measured } from '../support/load/index.js';
import { SYS_SENSORS } from '../support/load/rows.js';
import { median, type Section } from '../support/report.js';
import { freshetSubject, underLoad } from '../support/subject.js';
import { type Effort, inRounds } from './effort.js';
import { bareCallback } from './rivals/bare-callback.js';

const [TOP_RATE, IN_FLIGHT] = [10_000, 1_000];
/** The aim for the sustained rate: this many rows a second, or this many times the first release's. */
const AIM = { rate: 20_000, timesOther: 1.8 };
/** Long enough to fill every series' window, so that each later row gives forecasts. */
const FILL_WINDOWS = { rate: TOP_RATE / 2, ms: 2_000 };
const COLUMNS = ['rate', 'p50', 'p99', 'cpuUsEach', 'memoryMb'] as const;

function measureStats({ scale, broker }: Effort, checkout?: string) {
  return underLoad(
    freshetSubject('stats', [], { checkout }),
    { job: 'stats' },
    async (run) => ({
      filling: await run(FILL_WINDOWS),
      peak: await run({ inFlight: IN_FLIGHT, ms: 4_000 * scale }),
      half: await run({ rate: TOP_RATE / 2, ms: 5_000 * scale }),
      top: await run({ rate: TOP_RATE, ms: 3_000 * scale }),
    }),
    broker,
  );
}

function measureNothing({ scale, broker }: Effort): Promise<Measured> {
  return underLoad(
    bareCallback('nothing'),
    { job: 'nothing' },
    (run) =>
      run({ inFlight: IN_FLIGHT, ms: 1_000 * scale }).then(() =>
        run({ inFlight: IN_FLIGHT, ms: 2_000 * scale }),
      ),
    broker,
  );
}

export async function stats(effort: Effort): Promise<Section> {
  const rounds = Math.min(2, effort.rounds);
  const { against } = effort;
  const others: Awaited<ReturnType<typeof measureStats>>[] = [];
  const measure = async () => {
    if (against) others.push(await measureStats(effort, against));
    return { ...(await measureStats(effort)), nothing: await measureNothing(effort) };
  };
  const samples = (await inRounds(rounds, ['stats'], measure))[0]!;
  type Phase = keyof (typeof samples)[number];
  const middle = (phase: Phase, name: keyof Measured): number =>
    median(samples.map((one) => one[phase][name]));
  const otherMiddle = (phase: Exclude<Phase, 'nothing'>, name: keyof Measured): number =>
    median(others.map((one) => one[phase][name]));
  const row = (title: string, phase: Phase) => [title, ...COLUMNS.map((name) => middle(phase, name))];
  const otherRows = (title: string, phase: Exclude<Phase, 'nothing'>) =>
    against ? [[`${title}, other checkout`, ...COLUMNS.map((name) => otherMiddle(phase, name))]] : [];
  const faults = samples.flatMap((one) => Object.values(one)).reduce((sum, { faults }) => sum + faults, 0);
  const wanted = Math.round(
    Math.min(AIM.rate, against ? AIM.timesOther * otherMiddle('peak', 'rate') : Infinity),
  );
  return {
    title: 'STATS across three nodes',
    method:
      `Generated SYS rows from ${SYS_SENSORS} sensors, at QoS 1. Each row gives five forecasts, and every average ` +
      `and forecast is checked. Latency is over all results, checkpoints included. Medians of ${rounds} fresh starts.`,
    header: ['', 'rows/s', 'p50 ms', 'p99 ms', 'CPU µs a row', 'memory MB'],
    rows: [
      row(`Offered ${TOP_RATE / 2} rows/s`, 'half'),
      row(`Offered ${TOP_RATE} rows/s`, 'top'),
      row(`${IN_FLIGHT} rows in flight`, 'peak'),
      row(`A subscriber that does nothing, ${IN_FLIGHT} in flight`, 'nothing'),
      ...otherRows(`Offered ${TOP_RATE / 2} rows/s`, 'half'),
      ...otherRows(`${IN_FLIGHT} rows in flight`, 'peak'),
    ],
    targets: [
      { what: 'stats: sustained rows/s', figure: middle('peak', 'rate'), bound: 'at least', limit: wanted },
      {
        what: `stats: p99 ms at ${TOP_RATE / 2} rows/s`,
        figure: middle('half', 'p99'),
        bound: 'under',
        limit: 25,
      },
      { what: 'stats: wrong or missing results', figure: faults, bound: 'at most', limit: 0 },
    ],
    samples,
  };
}
