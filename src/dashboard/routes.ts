import type { Status } from '../protocol/status.js';
import { asset } from './assets.js';
import { whyNotReady } from './page/readiness.js';
import { plain, type Reply } from './reply.js';

export async function route(path: string, status: () => Status): Promise<Reply> {
  switch (path) {
    case '/api/status':
      return { code: 200, type: 'application/json', body: JSON.stringify(status()) };
    case '/healthz':
      return health(status());
    case '/metrics': {
      const { exposition } = await import('./metrics.js');
      return { code: 200, ...(await exposition(status())) };
    }
    default:
      return (
        (await asset(path)) ?? plain(404, 'there is nothing here: try /, /api/status, /metrics or /healthz')
      );
  }
}

function health(status: Status): Reply {
  return status.ready ? plain(200, 'ready') : plain(503, `not ready: ${whyNotReady(status)}`);
}
