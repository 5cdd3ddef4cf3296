import { lacks } from '../../test/support/basics.js';
import { lacksPostgres, startPostgres } from '../../test/support/postgres.js';
import { COUNTS, startSite } from '../../test/support/standby.js';
import type { Section } from '../support/report.js';

export async function takeover(smoke: boolean): Promise<Section> {
  const section = {
    title: "A standby's takeover",
    method:
      'Two servers share PostgreSQL and Mosquitto. The source is on a remote node, and the sink on a local one. The ' +
      'time runs from the signal to the leader until a reading sent after its end has given its result.',
    header: ['signal', 's until results flow'],
  };
  if (lacksPostgres() || lacks('mosquitto')) return { ...section, rows: [] };
  const site = await startSite((await startPostgres()).url);
  let leader = site.serve();
  await leader.isOpen();
  await leader.verb('deploy', COUNTS);
  site.startReadings();

  const rows: [signal: string, seconds: number][] = [];
  for (const signal of smoke
    ? (['SIGKILL'] as const)
    : (['SIGKILL', 'SIGKILL', 'SIGKILL', 'SIGTERM'] as const)) {
    const standby = site.serve();
    await standby.standsBy(leader);
    await site.flows();
    const start = performance.now();
    await leader.stop(signal);
    await standby.started((output) => output.includes('now leads'));
    await site.flows();
    rows.push([signal, (performance.now() - start) / 1_000]);
    leader = standby;
  }
  const { lost, miscounted } = await site.audit(leader);
  const longest = Math.max(...rows.map(([, seconds]) => seconds));
  return {
    ...section,
    rows,
    targets: [
      { what: 'takeover: most seconds without results', figure: longest, bound: 'under', limit: 15 },
      {
        what: 'takeover: results lost or wrong',
        figure: lost + miscounted.length,
        bound: 'at most',
        limit: 0,
      },
    ],
  };
}
