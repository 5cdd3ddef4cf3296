// What outlasts a redeployment: the broker and the dashboard.
import type { Dashboard } from '../../dashboard/server.js';
import { UsageError } from '../../platform/errors.js';
import type { Credentials } from '../../platform/listening.js';
import type { Logger } from '../../platform/logger.js';
import type { Status } from '../../protocol/status.js';
import { brokerFrom, credentialsFrom } from '../broker-flags.js';
import type { ClusterBroker } from '../bus.js';
import type { RunFlags } from './flags.js';

const DEFAULT_PORTS = { broker: 1883, dashboard: 8080 };

export async function openBroker(
  flags: RunFlags,
  log: Logger,
): Promise<{ broker: ClusterBroker; close: () => Promise<void> }> {
  const settings = brokerFrom(flags, process.env);
  if (settings) return { broker: { settings, embedded: false }, close: () => Promise.resolve() };

  const { startEmbeddedBroker } = await import('../../transport/mqtt/embedded-broker.js');
  const credentials = credentialsFrom(flags, process.env);
  const { host, port = DEFAULT_PORTS.broker } = flags;
  const server = await startEmbeddedBroker({
    host,
    port,
    portWasAsked: flags.port !== undefined,
    credentials,
    log,
  });
  const broker = { settings: { urls: [server.url], ...credentials }, embedded: true };
  return { broker, close: () => server.close() };
}

function dashboardLogin({
  FRESHET_HTTP_USERNAME: username,
  FRESHET_HTTP_PASSWORD: password,
}: NodeJS.ProcessEnv): Credentials | undefined {
  if (username && password) return { username, password };
  if (username || password) throw new UsageError('set both FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD');
  return undefined;
}

export async function openDashboard(flags: RunFlags, log: Logger, status: () => Status): Promise<Dashboard> {
  const { startDashboard } = await import('../../dashboard/server.js');
  const { httpHost: host, http: port = DEFAULT_PORTS.dashboard } = flags;
  const credentials = dashboardLogin(process.env);
  return startDashboard({ host, port, portWasAsked: flags.http !== undefined, credentials, status, log });
}
