// Reported latency when the sink's machine has a wrong clock.
import { NumberedClient } from '../support/numbered.js';
import { clockAhead } from './faketime.js';
import { Site, type Table } from './site.js';

const READINGS = 1_000;

function measure(seconds: number): Promise<Table['rows'][number]> {
  return Site.with(async (site) => {
    site.node('cloud', [], clockAhead(seconds));
    const run = site.run('smooth', [{ id: 'edge' }, { id: 'cloud', remote: true }]);
    await run.ready();
    const client = await NumberedClient.connect(site.broker.url);
    site.atEnd(() => client.close());
    await client.send(READINGS, { rate: 200 });
    await client.finish();

    const { nodes, latency } = await run.until((status) => status.latency.count >= READINGS);
    const { offset, uncertainty } = nodes.find(({ id }) => id === 'cloud')!.clock!;
    const outside = client.arrivals.map(({ latencyMs }) => latencyMs).sort((a, b) => a - b);
    return [seconds, Math.abs(offset + 1_000 * seconds), uncertainty, latency.p50!, outside[READINGS / 2]];
  });
}

/** Whatever the offset is wrong by goes into every latency. The outside client also sees two more broker hops. */
export async function clockError(): Promise<Table> {
  return {
    title: 'Latency with a wrong clock, in ms',
    header: ['Clock ahead, s', 'Error', 'Reported uncertainty', 'Reported p50', 'p50 from outside'],
    rows: [await measure(0), await measure(5)],
  };
}
