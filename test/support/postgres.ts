import { execFile } from 'node:child_process';
import { chownSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { findProgram, freePort, lacks } from './basics.js';
import { runServer, serverDir } from './server-process.js';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';
const NOBODY = 65534;

/** Debian keeps the server's programs off the PATH. */
function findInitdb() {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS).sort((a, b) => b - a) : [];
  return (
    findProgram('initdb') ??
    versions.map((each) => join(DEBIAN_VERSIONS, each, 'bin/initdb')).find(existsSync)
  );
}

/** For `skipIf`, as `lacks` is. */
export const lacksPostgres = () => !findInitdb() && lacks('initdb');

/** Gives `{ url, port, password, query(sql, values) → rows, stop, start, restart, close }`. */
export async function startPostgres() {
  const dir = serverDir('postgres');
  const data = join(dir, 'data');
  const port = await freePort();
  const password = 'pg-test-secret';
  const url = `postgres://freshet:${password}@127.0.0.1:${port}/postgres`;

  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) chownSync(dir, user.uid, user.gid);
  writeFileSync(join(dir, 'password'), password);
  const initdb = findInitdb();
  const setup = ['-D', data, '-U', 'freshet', '--pwfile=password', '-A', 'scram-sha-256', '-E', 'UTF8'];
  await promisify(execFile)(initdb, [...setup, '--no-locale', '--no-sync'], { cwd: dir, ...user });

  async function query(text, values) {
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }

  const settings = [
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'shared_buffers=16MB',
    'fsync=off',
  ];
  const server = await runServer({
    program: join(dirname(initdb), 'postgres'),
    args: ['-D', data, '-p', String(port), ...settings.flatMap((setting) => ['-c', setting])],
    dir,
    isReady: () => query('SELECT 1'),
    // The fast shutdown, which does not wait for clients to leave.
    stopSignal: 'SIGINT',
    spawnOptions: user,
  });
  return { ...server, url, port, password, query };
}
