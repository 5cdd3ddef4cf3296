import type { Section } from '../support/report.js';
import { freshetSubject, underLoad } from '../support/subject.js';
import type { Effort } from './effort.js';
import { topologyFile } from './self-timed.js';

const [RATE, DELAY_MS] = [500, 20];

function measure(delayMs: number, { scale, broker }: Effort) {
  return underLoad(
    freshetSubject(topologyFile('delayed'), [], { env: { BENCH_DELAY_MS: String(delayMs) } }),
    { job: 'smooth' },
    async (load, { run }) => {
      const { p50, results, faults } = await load({ rate: RATE, ms: 4_000 * scale });
      if (faults > 0) throw new Error(`${faults} results were wrong or missing`);
      const { latency } = await run.until(({ latency }) => latency.count >= results);
      return { reported: latency.p50!, outside: p50 };
    },
    broker,
  );
}

export async function reported(effort: Effort): Promise<Section> {
  const [plain, delayed] = [await measure(0, effort), await measure(DELAY_MS, effort)];
  const rise = delayed.reported - plain.reported;
  return {
    title: 'The latency that Freshet reports',
    method: `Smoothing across three nodes at ${RATE} messages/s. The outside client also sees two hops through the broker.`,
    header: ['', 'reported p50 ms', 'outside p50 ms'],
    rows: [
      ['As it is', plain.reported, plain.outside],
      [`With an asynchronous step of ${DELAY_MS} ms`, delayed.reported, delayed.outside],
    ],
    targets: [
      {
        what: "reported median: ms below an outside client's",
        figure: plain.outside - plain.reported,
        bound: 'at most',
        limit: 2,
      },
      {
        what: `reported median: ms by which its rise differs from ${DELAY_MS}`,
        figure: Math.abs(rise - DELAY_MS),
        bound: 'at most',
        limit: 2,
      },
    ],
  };
}
