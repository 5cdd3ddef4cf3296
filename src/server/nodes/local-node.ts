// The entry point of a local node's process. Its config holds secrets, so it arrives over IPC and not as
// arguments. The process ends when the IPC channel closes.
import type { NodeOptions } from '../../worker/node.js';
import { startNode } from '../../worker/system.js';
import { WatchdogClient, type HangLimit } from '../../worker/watchdog/client.js';
import { systemClock } from '../../platform/clock.js';
import type { Level, Logger } from '../../platform/logger.js';
import type { LinkSpec } from '../../transport/links.js';
import { LinkShaper } from '../../transport/shaper.js';
import { busOn } from '../bus.js';
import type { BrokerSettings } from '../../api/context.js';
import { warnOfStrayRejections } from '../stray-rejections.js';
import { openCheckpoints } from '../job/checkpoint-location.js';
import type { JobFolder } from '../job-folder.js';

export interface LocalNodeConfig {
  node: Omit<NodeOptions, 'onFatal'>;
  broker: BrokerSettings;
  links: LinkSpec[];
  folder: JobFolder;
  checkpointsUrl: string | undefined;
}

export type ToLocalNode = LocalNodeConfig | Pick<LocalNodeConfig, 'links'> | 'stop' | 'ping';
export type FromLocalNode =
  { level: Level; message: string } | { fatal: string } | { hangTerms: HangLimit | undefined };

const send = (message: FromLocalNode): void => void process.send!(message, () => {});
const log: Logger = (level, message) => send({ level, message });
const onFatal = (fatal: string): void => send({ fatal });
const watchdog = new WatchdogClient((hangTerms) => send({ hangTerms }));

let running: ReturnType<typeof startNode> | undefined;
let shaper: LinkShaper | undefined;

warnOfStrayRejections(log);

// Everything that the node has acknowledged is on disk, so exiting at once loses nothing.
process.on('disconnect', () => process.exit(0));
if (!process.connected) process.exit(0);

process.on('message', (message: ToLocalNode) => {
  if (message === 'ping') return watchdog.answer();
  if (message === 'stop') return void Promise.resolve(running?.stop()).finally(() => process.exit(0));
  if (!('node' in message)) return shaper?.setLinks(message.links);
  const { node, broker, links, folder, checkpointsUrl } = message;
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
      checkpoints: openCheckpoints(folder, checkpointsUrl),
    },
  );
});
