import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, freePort } from './basics.js';
import { runServer, serverDir } from './server-process.js';

/**
 * Starts InfluxDB 1.x with one database and no passwords. Gives
 * `{ url, database, query(influxql) → rows, stop, start, restart, close }`, with times in ms.
 */
export async function startInfluxdb({ database = 'freshet' } = {}) {
  const dir = serverDir('influxdb');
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

  async function query(q) {
    const body = new URLSearchParams({ q, db: database, epoch: 'ms' });
    const answer = await (await fetch(`${url}/query`, { method: 'POST', body })).json();
    const { error = answer.error, series = [] } = answer.results?.[0] ?? {};
    if (error) throw new Error(error);
    return series.flatMap(({ columns, values = [] }) =>
      values.map((row) => Object.fromEntries(columns.map((column, i) => [column, row[i]]))),
    );
  }

  const server = await runServer({
    program: findProgram('influxd'),
    args: ['-config', 'influxdb.conf'],
    dir,
    isReady: () => query(`CREATE DATABASE "${database}"`),
    // It syncs before it answers, and a gentler stop waits for clients.
    stopSignal: 'SIGKILL',
  });
  return { ...server, url, database, query };
}
