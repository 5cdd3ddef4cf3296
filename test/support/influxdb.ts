import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, programPath, tempDir } from './basics.js';
import { startServer } from './server.js';

interface Answer {
  error?: string;
  results?: { error?: string; series?: { columns: string[]; values?: unknown[][] }[] }[];
}

/** Starts InfluxDB 1.x with one database and no passwords. `query` returns rows, with times in ms. */
export async function startInfluxdb({ database = 'freshet' } = {}) {
  const dir = tempDir();
  const url = `http://127.0.0.1:${await freePort()}`;
  const config = `
    reporting-enabled = false
    bind-address = "127.0.0.1:${await freePort()}"
    [meta]
    dir = "${dir}/meta"
    [data]
    dir = "${dir}/data"
    wal-dir = "${dir}/wal"
    [monitor]
    store-enabled = false
    [http]
    bind-address = "${new URL(url).host}"
    log-enabled = false`;
  writeFileSync(join(dir, 'influxdb.conf'), config);

  async function query(q: string): Promise<Record<string, unknown>[]> {
    const body = new URLSearchParams({ q, db: database, epoch: 'ms' });
    const answer = (await (await fetch(`${url}/query`, { method: 'POST', body })).json()) as Answer;
    const { error = answer.error, series = [] } = answer.results?.[0] ?? {};
    if (error) throw new Error(error);
    return series.flatMap(({ columns, values = [] }) =>
      values.map((row) => Object.fromEntries(columns.map((column, i) => [column, row[i]]))),
    );
  }

  const server = await startServer({
    command: [programPath('influxd'), '-config', 'influxdb.conf'],
    cwd: dir,
    isReady: () => query(`CREATE DATABASE "${database}"`),
    // InfluxDB syncs before it answers, and a gentler stop waits for clients.
    stopSignal: 'SIGKILL',
  });
  return Object.assign(server, { url, database, query });
}
