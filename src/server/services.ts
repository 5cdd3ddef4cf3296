// The shared services. Each is imported on demand, so a run on an outside broker never loads the embedded one.
import type { BrokerSettings } from '../api/context.js';
import type { EmbeddedBroker, EmbeddedBrokerOptions } from './broker/server.js';
import type { ListenConfig, ServerConfig } from './config.js';
import type { HttpServer, HttpServerOptions } from './http/server.js';

const DEFAULT_PORTS = { broker: 1883, dashboard: 8080 };

const listenOptions = ({ port, ...rest }: ListenConfig, defaultPort: number) => ({
  ...rest,
  port: port ?? defaultPort,
  portWasAsked: port !== undefined,
});

export async function openBroker(
  config: ServerConfig['broker'],
  options: Pick<EmbeddedBrokerOptions, 'folder' | 'only' | 'predecessors' | 'log'>,
): Promise<{ broker: BrokerSettings; embedded?: EmbeddedBroker }> {
  if ('outside' in config) return { broker: config.outside };
  const { startEmbeddedBroker } = await import('./broker/server.js');
  const listen = listenOptions(config.embedded, DEFAULT_PORTS.broker);
  const embedded = await startEmbeddedBroker({ ...listen, ...options });
  const broker: BrokerSettings = { urls: [embedded.url], protocolVersion: 4, embedded: true };
  return { broker: { ...broker, ...listen.credentials }, embedded };
}

export async function openHttpServer(
  config: ListenConfig,
  options: Pick<HttpServerOptions, 'manager' | 'token' | 'log'>,
): Promise<HttpServer> {
  const { startHttpServer } = await import('./http/server.js');
  return startHttpServer({ ...listenOptions(config, DEFAULT_PORTS.dashboard), ...options });
}
