// The server runs in this process, because users have no switch that turns the history off.
import { sum } from '../../src/platform/collections.js';
import { JobManager } from '../../src/server/job-manager.js';
import { bundleTopology } from '../../src/server/topology-file.js';
import { tempDir } from '../../test/support/basics.js';
import { onCleanup } from '../../test/support/cleanup.js';
import { startMosquitto } from '../../test/support/mosquitto.js';
import { BROKER_CONFIG, Load } from '../support/load/index.js';
import type { Section } from '../support/report.js';
import { inTurns } from './turns.js';

const RATE = 1_000;
const SETTINGS = { selection: 'mmkp', algorithm: 'dagstar', replan: true } as const;

export async function historyCost(smoke: boolean): Promise<Section> {
  const [pairs, ms] = smoke ? [1, 2_000] : [2, 12_000];
  const { url } = await startMosquitto({ config: BROKER_CONFIG });
  const addresses = { broker: { outside: { urls: [url] } }, dashboard: { host: '127.0.0.1', port: 0 } };
  const manager = new JobManager(
    { mode: 'serve', dataDir: tempDir(), logFormat: 'text', ...addresses },
    () => {},
  );
  onCleanup(() => manager.close());
  await manager.open();
  await manager.deploy({ ...(await bundleTopology('smooth')), settings: SETTINGS });
  const job = manager.find('smooth')!;
  const record = job.history.record.bind(job.history);
  const load = await Load.start({ url, job: 'smooth' });
  await load.run({ rate: RATE, ms: ms / 3 }, []);

  const samples = await inTurns(pairs, async (isOn) => {
    await job.stop();
    job.history.record = isOn ? record : () => () => {};
    await job.start();
    await load.run({ rate: RATE, ms: ms / 10 }, []);
    const [before, from] = [process.cpuUsage(), Date.now()];
    await load.run({ rate: RATE, ms }, []);
    const [{ user, system }, to] = [process.cpuUsage(before), Date.now()];
    const { points } = await job.history.read({ from, to });
    return { share: (user + system) / 10 / (to - from), points: points.length };
  });
  const shareOf = (side: 'off' | 'on'): number => sum(samples[side], ({ share }) => share) / pairs;
  return {
    title: 'The history',
    method:
      `A server runs smooth on three nodes, at ${RATE} readings a second through Mosquitto. It takes turns with and ` +
      `without recording, ${pairs} times ${ms / 1_000} s each. The figure is the CPU time of the server's process, ` +
      'which alone does the work of the history.',
    header: ['history', '% of a core', 'points recorded'],
    rows: (['off', 'on'] as const).map((side) => [
      side,
      shareOf(side),
      sum(samples[side], ({ points }) => points),
    ]),
    targets: [
      { what: 'history: % of a core', figure: shareOf('on') - shareOf('off'), bound: 'under', limit: 1 },
    ],
    samples,
  };
}
