import type { Client, DatabaseError, Pool, PoolClient } from 'pg';
import { FreshetError, messageOf, Rejection } from '../platform/errors.js';

export interface SqlStatement {
  text: string;
  values?: unknown[];
}

export interface PostgresDatabase {
  /**
   * Runs the statements atomically, and returns the last one's rows. Data that can never be stored is a
   * `Rejection`, whose `cause` is the server's error. Any other failure names the server and the cause, and
   * never the password.
   */
  run<Row>(statements: readonly SqlStatement[], signal?: AbortSignal): Promise<Row[]>;
  close(): Promise<void>;
}

/** SQLSTATEs caused by the data: a bad value, a constraint, a view's check, too big for an index, a trigger. */
const DATA_ERROR = /^(22...|23...|44000|54000|P0001)$/;
/** The server's routines for a trigger's `RAISE` and `ASSERT`, and for row-level security. Their codes vary or are shared. */
const ROW_CHECKS = ['exec_stmt_raise', 'exec_stmt_assert', 'ExecWithCheckOptions'];
/** SQLSTATE classes of transient faults, which are retried even if a trigger raises them. */
const TRANSIENT_ERROR = /^(08|25|40|53|55|57|58)/;

function isDataError({ code = '', routine = '' }: DatabaseError): boolean {
  return DATA_ERROR.test(code) || (ROW_CHECKS.includes(routine) && !TRANSIENT_ERROR.test(code));
}

/** Connects when first used, and again after a failure. What `url` leaves out comes from PGHOST, PGPASSWORD and the like. */
export async function connectPostgres(url?: string): Promise<PostgresDatabase> {
  const { default: pg } = await import('pg');
  const server = describeServer(url);
  const pool = new pg.Pool({
    Client: closingOnFailedLogin(pg.Client),
    connectionString: url,
    fallback_application_name: 'freshet',
    max: 4,
    connectionTimeoutMillis: 10_000,
    keepAlive: true,
    allowExitOnIdle: true,
  });
  // A broken connection also fails its query, if it has one, and is then replaced.
  const ignore = (): void => {};
  pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));

  return {
    async run<Row>(statements: readonly SqlStatement[], signal?: AbortSignal) {
      const client = await checkOut(pool, server);
      const hangUp = (): void => void client.end();
      signal?.addEventListener('abort', hangUp);
      let reusable = true;
      try {
        signal?.throwIfAborted();
        return await runAll<Row>(client, statements);
      } catch (error) {
        const refused = error instanceof pg.DatabaseError && isDataError(error);
        // Closing the connection is what rolls a failed transaction back.
        reusable = refused && statements.length === 1;
        if (refused) throw new Rejection(`PostgreSQL refused the row: ${messageOf(error)}`, { cause: error });
        throw new FreshetError(`${server}: ${messageOf(signal?.aborted ? signal.reason : error)}`);
      } finally {
        signal?.removeEventListener('abort', hangUp);
        client.release(!reusable);
      }
    },
    close: async () => (pool.ending ? undefined : pool.end()),
  };
}

/** If a login fails on the client's side, as for want of a password, pg leaves the socket open until the server gives up. */
function closingOnFailedLogin(Base: typeof Client): typeof Client {
  return class extends Base {
    override connect(): Promise<Client>;
    override connect(done: (error: Error) => void): void;
    override connect(done?: (error: Error) => void): Promise<Client> | void {
      const connected = super.connect();
      connected.catch(() => this.end());
      if (!done) return connected;
      connected.then(() => (done as () => void)(), done);
    }
  };
}

async function checkOut(pool: Pool, server: string): Promise<PoolClient> {
  try {
    return await pool.connect();
  } catch (error) {
    const cause = messageOf(error).replace(
      /^SASL.*password must be.*/,
      'it wants a password, and none is set',
    );
    throw new FreshetError(`cannot connect to ${server}: ${cause}`);
  }
}

async function runAll<Row>(client: PoolClient, statements: readonly SqlStatement[]): Promise<Row[]> {
  const several = statements.length > 1;
  let rows: unknown[] = [];
  if (several) await client.query('BEGIN');
  for (const { text, values } of statements) ({ rows } = await client.query(text, values));
  if (several) await client.query('COMMIT');
  return rows as Row[];
}

function describeServer(url: string | undefined): string {
  if (url === undefined) return 'PostgreSQL';
  // After the last `@`, so that even a password with unescaped punctuation stays out.
  const match = /^postgres(?:ql)?:\/\/(?:[^?]*@)?([^?@]*)(\?|$)/is.exec(url);
  if (!match) throw new FreshetError('a PostgreSQL URL is postgres://USER:PASSWORD@HOST:PORT/DATABASE');
  return url.slice(match[0].length).includes('@') ? 'PostgreSQL' : `PostgreSQL at ${match[1]}`;
}
