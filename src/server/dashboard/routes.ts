import type { Status } from '../../protocol/status.js';
import { asset } from './assets.js';
import { whyNotReady, whyUnhealthy } from './page/readiness.js';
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
  const causes = [
    ...(status.ready ? [] : [`not ready: ${whyNotReady(status)}`]),
    ...(status.health.state === 'failing' ? [`failing: ${whyUnhealthy(status)}`] : []),
  ];
  return causes.length === 0 ? plain(200, 'ready') : plain(503, causes.join('\n'));
}
