import { Cluster } from '../../test/support/cluster.js';
import { type Mosquitto, startMosquitto } from '../../test/support/mosquitto.js';
import type { Cell } from '../support/table.js';

export interface Table {
  title: string;
  header: string[];
  rows: Cell[][];
}

export async function startCluster(): Promise<{ broker: Mosquitto; cluster: Cluster }> {
  const broker = await startMosquitto({ config: ['set_tcp_nodelay true'] });
  return { broker, cluster: new Cluster(['--broker', broker.url]) };
}
