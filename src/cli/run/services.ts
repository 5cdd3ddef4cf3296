// What outlasts a redeployment: the broker and the dashboard.
import { join } from 'node:path';
import type { EmbeddedBroker } from '../../server/broker/server.js';
import type { Control } from '../../server/dashboard/control.js';
import type { Dashboard } from '../../server/dashboard/server.js';
import { UsageError } from '../../platform/errors.js';
import type { Credentials } from '../../platform/listening.js';
import type { Logger } from '../../platform/logger.js';
import type { Status } from '../../protocol/status.js';
import { brokerFrom, credentialsFrom } from '../broker-flags.js';
import type { BrokerSettings } from '../../api/context.js';
import { expectedSources } from './expected-sources.js';
import type { RunFlags } from './flags.js';
import type { Setting } from './setting.js';

const DEFAULT_PORTS = { broker: 1883, dashboard: 8080 };

export async function openBroker(
  setting: Setting,
  log: Logger,
  status: () => Status,
): Promise<{ broker: BrokerSettings; server?: EmbeddedBroker }> {
  const { flags, dataDir, name } = setting;
  const settings = brokerFrom(flags, process.env);
  if (settings) return { broker: settings };

  const { startEmbeddedBroker } = await import('../../server/broker/server.js');
  const credentials = credentialsFrom(flags, process.env);
  const { host, port = DEFAULT_PORTS.broker } = flags;
  const server = await startEmbeddedBroker({
    host,
    port,
    portWasAsked: flags.port !== undefined,
    credentials,
    log,
    folder: join(dataDir, name, 'broker'),
    sources: expectedSources(setting, status),
  });
  return {
    broker: { urls: [server.url], protocolVersion: 4, embedded: true, ...credentials },
    server,
  };
}

function dashboardLogin({
  FRESHET_HTTP_USERNAME: username,
  FRESHET_HTTP_PASSWORD: password,
}: NodeJS.ProcessEnv): Credentials | undefined {
  if (username && password) return { username, password };
  if (username || password) throw new UsageError('set both FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD');
  return undefined;
}

export async function openDashboard(
  flags: RunFlags,
  log: Logger,
  status: () => Status,
  control: Control,
): Promise<Dashboard> {
  const { startDashboard } = await import('../../server/dashboard/server.js');
  const { httpHost: host, http: port = DEFAULT_PORTS.dashboard } = flags;
  const credentials = dashboardLogin(process.env);
  return startDashboard({
    host,
    port,
    portWasAsked: flags.http !== undefined,
    credentials,
    control,
    status,
    log,
  });
}
