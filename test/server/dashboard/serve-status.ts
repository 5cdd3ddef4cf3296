import { startHttpServer } from '../../../src/server/http/server.js';

/** Starts the HTTP server of a `run` whose job has only a `status`. */
export function startDashboard({ status, ...options }) {
  const manager = { isOpen: true, only: { folder: { name: 'demo' } }, find: () => ({ status }) };
  return startHttpServer({ ...options, manager, token: 'secret' });
}
