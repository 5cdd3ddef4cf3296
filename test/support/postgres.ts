import { execFile } from 'node:child_process';
import { chownSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { findProgram, freePort, lacks, tempDir } from './basics.js';
import { startServer } from './server.js';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';
const NOBODY = 65534;

/** Debian keeps the server's programs off the PATH. */
function findInitdb(): string | undefined {
  const versions = existsSync(DEBIAN_VERSIONS)
    ? readdirSync(DEBIAN_VERSIONS).sort((a, b) => Number(b) - Number(a))
    : [];
  return (
    findProgram('initdb') ??
    versions.map((each) => join(DEBIAN_VERSIONS, each, 'bin/initdb')).find(existsSync)
  );
}

/** For `skipIf`, as `lacks` is. */
export const lacksPostgres = (): boolean => !findInitdb() && lacks('initdb');

export async function startPostgres() {
  const dir = tempDir();
  const data = join(dir, 'data');
  const port = await freePort();
  const password = 'pg-test-secret';
  const url = `postgres://freshet:${password}@127.0.0.1:${port}/postgres`;

  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(dir, user.uid, user.gid);
  writeFileSync(join(dir, 'password'), password);
  const initdb = findInitdb()!;
  const setup = ['-D', data, '-U', 'freshet', '--pwfile=password', '-A', 'scram-sha-256', '-E', 'UTF8'];
  await promisify(execFile)(initdb, [...setup, '--no-locale', '--no-sync'], { cwd: dir, ...user });

  async function query(text: string, values?: unknown[]): Promise<unknown[]> {
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }

  const settings = [
    `port=${port}`,
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'shared_buffers=16MB',
    'fsync=off',
  ];
  const server = await startServer({
    command: [
      join(dirname(initdb), 'postgres'),
      '-D',
      data,
      ...settings.flatMap((setting) => ['-c', setting]),
    ],
    cwd: dir,
    isReady: () => query('SELECT 1'),
    // The fast shutdown, which does not wait for clients to leave.
    stopSignal: 'SIGINT',
    ...user,
  });
  return Object.assign(server, { url, port, password, query });
}
