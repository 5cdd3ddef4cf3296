// Reported latency when the sink's machine has a wrong clock.
import { withCleanup } from '../../test/support/cleanup.js';
import { clockAhead } from '../../test/support/clocks.js';
import { remote } from '../../test/support/cluster.js';
import { NumberedClient } from '../../test/support/numbered.js';
import { startCluster, type Table } from './common.js';

const READINGS = 1_000;

function measure(seconds: number): Promise<Table['rows'][number]> {
  return withCleanup(async () => {
    const { broker, cluster } = await startCluster();
    cluster.node('cloud', [], { env: clockAhead(seconds) });
    const run = cluster.run('smooth', [{ id: 'edge' }, ...remote('cloud')]);
    await run.ready();
    const client = await NumberedClient.connect(broker.url);
    await client.send(READINGS, { rate: 200 });
    await client.finish();

    const { nodes, latency } = await run.until((status) => status.latency.count >= READINGS);
    const { offset, uncertainty } = nodes.find(({ id }) => id === 'cloud')!.clock!;
    const outside = client.arrivals.map(({ latencyMs }) => latencyMs).sort((a, b) => a - b);
    return [seconds, Math.abs(offset + 1_000 * seconds), uncertainty, latency.p50!, outside[READINGS / 2]];
  });
}

/** The offset's error goes into every latency. The outside client also sees two more broker hops. */
export async function clockError(): Promise<Table> {
  return {
    title: 'Latency with a wrong clock, in ms',
    header: ['Clock ahead, s', 'Error', 'Reported uncertainty', 'Reported p50', 'p50 from outside'],
    rows: [await measure(0), await measure(5)],
  };
}
