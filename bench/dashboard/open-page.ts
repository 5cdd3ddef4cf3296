// An operator's browser runs on another machine, but here it competes with the run and its load for cores.
// So the target is on messages for each second of the run's own CPU time. The plain throughput is given beside it.
import { chromium } from 'playwright-core';
import { sum } from '../../src/platform/collections.js';
import { programPath } from '../../test/support/basics.js';
import { onCleanup } from '../../test/support/cleanup.js';
import { median, type Section } from '../support/report.js';
import { freshetSubject, underLoad } from '../support/subject.js';
import { inTurns } from './turns.js';

const IN_FLIGHT = 200;

export async function openPage(smoke: boolean): Promise<Section> {
  const [pairs, ms] = smoke ? [1, 1_500] : [10, 3_000];
  const browser = await chromium.launch({ executablePath: programPath('chromium') });
  onCleanup(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  let requests = 0;
  page.on('request', () => requests++);

  const samples = await underLoad(
    freshetSubject('smooth', ['--nodes', '1']),
    { job: 'smooth' },
    async (load, { run }) => {
      async function measure(isOpen: boolean) {
        if (isOpen === (page.url() === 'about:blank')) await page.goto(isOpen ? run.httpUrl : 'about:blank');
        if (isOpen) await page.locator('#latency canvas').waitFor();
        requests = 0;
        const { rate, cpuUsEach, faults } = await load({ inFlight: IN_FLIGHT, ms });
        if (faults > 0) throw new Error(`${faults} results were wrong or missing`);
        return { rate, perCpuSecond: 1e6 / cpuUsEach, requests };
      }
      await measure(true);
      return inTurns(pairs, measure);
    },
  );

  const lossesOf = (figure: 'rate' | 'perCpuSecond'): number[] =>
    samples.on.map((open, pair) => 100 * (1 - open[figure] / samples.off[pair]![figure]));
  const rowOf = (name: string, figure: 'rate' | 'perCpuSecond') => {
    const [medians, losses] = [
      [samples.off, samples.on].map((side) => median(side.map((each) => each[figure]))),
      lossesOf(figure),
    ];
    return [name, ...medians, median(losses), Math.min(...losses), Math.max(...losses)];
  };
  const requestRate = (1_000 * sum(samples.on, (each) => each.requests)) / pairs / ms;
  return {
    title: 'An open page',
    method:
      `smooth runs in one process, with ${IN_FLIGHT} messages in flight through Mosquitto. Chromium, on the same ` +
      `machine, takes turns between the Overview and a blank page, ${pairs} times ${ms / 1_000} s each. The open page ` +
      `made ${requestRate.toFixed(1)} requests a second. The second row leaves out the CPU time that the browser takes.`,
    header: ['', 'closed', 'open', 'median loss %', 'least', 'most'],
    rows: [
      rowOf('messages a second', 'rate'),
      rowOf("messages a second of the run's CPU time", 'perCpuSecond'),
    ],
    targets: [
      {
        what: "an open page: % of throughput lost, by the run's CPU time",
        figure: median(lossesOf('perCpuSecond')),
        bound: 'under',
        limit: 3,
      },
    ],
    samples,
  };
}
