import { onTestFinished } from 'vitest';
import { startEmbeddedBroker } from '../../../src/server/broker/server.js';
import { tempDir } from '../basics.js';

/** An embedded broker that ends with the current test. `lines` is what it has logged. */
export async function embedded(more = {}) {
  const lines = [];
  const log = (_level, line) => lines.push(line);
  const options = { host: '127.0.0.1', port: 0, portWasAsked: true, folder: tempDir(), log, ...more };
  const broker = await startEmbeddedBroker(options);
  let closed;
  const close = () => (closed ??= broker.close());
  onTestFinished(close);
  return { ...broker, close, lines };
}
