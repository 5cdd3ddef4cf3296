// The process of one local node. Its orders, with their secrets, come over IPC, and it ends when that channel does.
import type { NodeOptions } from '../../worker/node.js';
import { startNode } from '../../worker/system.js';
import { Guards, type HangTerms } from '../../worker/watchdog/guards.js';
import { systemClock } from '../../platform/clock.js';
import type { Level, Logger } from '../../platform/logger.js';
import type { LinkSpec } from '../../transport/links.js';
import { LinkShaper } from '../../transport/shaper.js';
import { busOn } from '../bus.js';
import type { BrokerSettings } from '../../api/context.js';
import { warnOfStrayRejections } from '../stray-rejections.js';
import { openCheckpoints } from './checkpoint-store.js';

export interface LocalNodeOrder {
  node: Omit<NodeOptions, 'onFatal'>;
  broker: BrokerSettings;
  links: LinkSpec[];
  checkpoints: Parameters<typeof openCheckpoints>;
}

export type ToLocalNode = LocalNodeOrder | Pick<LocalNodeOrder, 'links'> | 'stop' | 'ping';
export type FromLocalNode =
  { level: Level; message: string } | { fatal: string } | { hangTerms: HangTerms | undefined };

const tell = (message: FromLocalNode): void => void process.send!(message, () => {});
const log: Logger = (level, message) => tell({ level, message });
const onFatal = (fatal: string): void => tell({ fatal });
const watchdog = new Guards((hangTerms) => tell({ hangTerms }));

let running: ReturnType<typeof startNode> | undefined;
let shaper: LinkShaper | undefined;

warnOfStrayRejections(log);

// What it has acknowledged is already written, so ending at once loses nothing.
process.on('disconnect', () => process.exit(0));
if (!process.connected) process.exit(0);

process.on('message', (order: ToLocalNode) => {
  if (order === 'ping') return watchdog.answer();
  if (order === 'stop') return void Promise.resolve(running?.stop()).finally(() => process.exit(0));
  if (!('node' in order)) return shaper?.setLinks(order.links);
  const { node, broker, links, checkpoints } = order;
  // The addresses of a run's local nodes differ only in the name at their end.
  const siblings = node.local!.address.slice(0, -node.id.length);
  shaper = new LinkShaper(node.id, systemClock, (topic) => topic.split(siblings)[1]);
  shaper.setLinks(links);
  running = startNode(
    { ...node, onFatal },
    {
      broker,
      openBus: shaper.around(busOn(broker, log, onFatal)),
      log,
      watchdog,
      checkpoints: openCheckpoints(...checkpoints),
    },
  );
});
