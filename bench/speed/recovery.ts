import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { RunProcess } from '../support/freshet.js';
import type { Section } from '../support/report.js';
import { withSubject } from '../support/subject.js';
import type { Effort } from './effort.js';
import { topologyFile } from './self-timed.js';

const PATIENCE_MS = 900_000;
const POLL_MS = 50;

interface Progress {
  reached: number;
  checked: number;
  wrong: number;
}

const anonymousMbOf = (pid: number): number =>
  Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1_024;

export async function recovery({ scale, broker }: Effort): Promise<Section> {
  const count = 5_000_000 * scale;
  // It is killed once every series has state, and then every series reports again.
  const [killAt, tuples] = [1.1 * count, 2.1 * count].map(Math.round) as [number, number];
  const env = { BENCH_SERIES: String(count), BENCH_TUPLES: String(tuples) };
  let peakMb = 0;

  async function watch(run: RunProcess, goal: number): Promise<Progress> {
    for (
      const deadline = performance.now() + PATIENCE_MS;
      performance.now() < deadline;
      await sleep(POLL_MS)
    ) {
      peakMb = Math.max(peakMb, anonymousMbOf(run.pid));
      const last = [...run.stdout.matchAll(/^progress (.*)\n/gm)].at(-1)?.[1];
      const progress = last === undefined ? undefined : (JSON.parse(last) as Progress);
      if (progress && progress.reached >= goal) return progress;
    }
    throw new Error(`it did not reach tuple ${goal}: ${run.stderr}`);
  }

  const { resumeS, checked, wrong } = await withSubject(
    (url, dataDir) => {
      const start = (): RunProcess =>
        new RunProcess(topologyFile('recovering'), ['--broker', url, '--nodes', '1'], { dataDir, env });
      const subject = { start, run: start(), pids: [], kill: (): Promise<void> => subject.run.kill() };
      return Promise.resolve(subject);
    },
    async (subject) => {
      const before = await watch(subject.run, killAt);
      await subject.run.kill();
      const killedAt = performance.now();
      subject.run = subject.start();
      await watch(subject.run, 0);
      const resumeS = (performance.now() - killedAt) / 1_000;
      const after = await watch(subject.run, tuples);
      return { resumeS, checked: after.checked, wrong: before.wrong + after.wrong };
    },
    broker,
  );
  return {
    title: 'State larger than memory',
    method:
      'Parse → Kalman in one process at full speed, killed with SIGKILL once every series has state. Every ' +
      'result is checked. Memory is the highest RssAnon of the process, which is also the coordinator.',
    header: ['series', 'anonymous MB', 's to the first result', 'checked since', 'wrong'],
    rows: [[count, peakMb, resumeS, checked, wrong]],
    targets: [
      { what: `recovery: anonymous MB at ${count} series`, figure: peakMb, bound: 'at most', limit: 300 },
      { what: 'recovery: s from the kill to a result', figure: resumeS, bound: 'at most', limit: 10 },
      {
        what: 'recovery: results checked since ÷ series',
        figure: checked / count,
        bound: 'at least',
        limit: 1,
      },
      { what: 'recovery: wrong results', figure: wrong, bound: 'at most', limit: 0 },
    ],
  };
}
