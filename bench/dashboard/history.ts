// The server runs in this process, because users have no switch that turns the history off.
import { Sampler } from '../../src/coordinator/status/sampler.js';
import { sum } from '../../src/platform/collections.js';
import { History } from '../../src/server/history/history.js';
import { JobManager } from '../../src/server/job-manager.js';
import { bundleTopology } from '../../src/server/topology-file.js';
import { tempDir } from '../../test/support/basics.js';
import { onCleanup } from '../../test/support/cleanup.js';
import { startMosquitto } from '../../test/support/mosquitto.js';
import { BROKER_CONFIG, Load } from '../support/load/index.js';
import { median, type Section } from '../support/report.js';
import { inTurns } from './turns.js';

const RATE = 1_000;
const SETTINGS = { selection: 'mmkp', algorithm: 'dagstar', replan: true } as const;

/** Makes the history's two entry points switchable, and times them. Call it before the job starts. */
function instrument() {
  const control: { busyMs: number; turn: (isOn: boolean) => void } = { busyMs: 0, turn: () => {} };
  const originals = { record: History.prototype.record, onReport: Sampler.prototype.onReport }; // eslint-disable-line @typescript-eslint/unbound-method
  let stop: (() => void) | undefined;
  Sampler.prototype.onReport = function (...report) {
    const start = performance.now();
    if (stop) originals.onReport.apply(this, report);
    control.busyMs += performance.now() - start;
  };
  History.prototype.record = function (takeSample) {
    const timed = () => {
      const start = performance.now();
      // This runs when the timer that took the sample has also stored it.
      queueMicrotask(() => (control.busyMs += performance.now() - start));
      return takeSample();
    };
    control.turn = (isOn) => {
      if (!isOn) stop?.();
      stop = isOn ? (stop ?? originals.record.call(this, timed)) : undefined;
    };
    control.turn(true);
    return () => control.turn(false);
  };
  return control;
}

export async function historyCost(smoke: boolean): Promise<Section> {
  const [pairs, ms] = smoke ? [1, 2_000] : [6, 5_000];
  const { url } = await startMosquitto({ config: BROKER_CONFIG });
  const addresses = { broker: { outside: { urls: [url] } }, dashboard: { host: '127.0.0.1', port: 0 } };
  const manager = new JobManager(
    { mode: 'serve', dataDir: tempDir(), logFormat: 'text', ...addresses },
    () => {},
  );
  onCleanup(() => manager.close());
  const control = instrument();
  await manager.open();
  await manager.deploy({ ...(await bundleTopology('smooth')), settings: SETTINGS });
  const load = await Load.start({ url, job: 'smooth' });
  await load.run({ rate: RATE, ms: 2 * ms }, []);

  const samples = await inTurns(pairs, async (isOn) => {
    control.turn(isOn);
    const [cpuBefore, busyBefore, from] = [process.cpuUsage(), control.busyMs, Date.now()];
    await load.run({ rate: RATE, ms }, []);
    const [{ user, system }, to] = [process.cpuUsage(cpuBefore), Date.now()];
    const shareOf = (usedMs: number): number => (100 * usedMs) / (to - from);
    const own = shareOf(control.busyMs - busyBefore);
    const { points } = await manager.find('smooth')!.history.read({ from, to });
    return { all: shareOf((user + system) / 1_000), own, points: points.length };
  });
  const rises = samples.on.map(({ all }, pair) => all - samples.off[pair]!.all);
  const own = sum(samples.on, (each) => each.own) / pairs;
  return {
    title: 'The history',
    method:
      `A server runs smooth on three nodes, at ${RATE} readings a second through Mosquitto. It takes turns with and ` +
      `without recording, ${pairs} times ${ms / 1_000} s each, and recorded ${sum(samples.on, ({ points }) => points)} ` +
      "points. The server's process alone does this work. Its CPU time varies, so the history's calls are also timed.",
    header: ['% of a core', 'without', 'with', 'median rise', 'least', 'most'],
    rows: [
      [
        "the server's CPU time",
        ...[samples.off, samples.on].map((side) => median(side.map(({ all }) => all))),
        ...[median(rises), Math.min(...rises), Math.max(...rises)],
      ],
    ],
    targets: [
      { what: "history: rise in the server's % of a core", figure: median(rises), bound: 'under', limit: 1 },
      { what: 'history: % of a core in its own calls', figure: own, bound: 'under', limit: 1 },
    ],
    samples,
  };
}
