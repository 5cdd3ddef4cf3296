// The entry point of a local node's process. Its config holds secrets, so it arrives over IPC and not as
// arguments. The process ends when the IPC channel closes.
import type { NodeOptions } from '../../worker/node.js';
import { startNode } from '../../worker/system.js';
import { WatchdogClient, type HangLimit } from '../../worker/watchdog/client.js';
import type { Level, Logger } from '../../platform/logger.js';
import { type LinkSpec, pathsFrom } from '../../transport/links.js';
import { type Carry, ShapedSender } from '../../transport/shaper.js';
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

export type ToLocalNode =
  LocalNodeConfig | Pick<LocalNodeConfig, 'links'> | { arrived: number } | 'stop' | 'ping';
export type FromLocalNode =
  | { level: Level; message: string }
  | { fatal: string }
  | { carry: number; to: string; bytes: number }
  | { hangTerms: HangLimit | undefined };

const send = (message: FromLocalNode): void => void process.send!(message, () => {});
const log: Logger = (level, message) => send({ level, message });
const onFatal = (fatal: string): void => send({ fatal });
const watchdog = new WatchdogClient((hangTerms) => send({ hangTerms }));

let running: ReturnType<typeof startNode> | undefined;
let sender: ShapedSender | undefined;
let declared: LinkSpec[] = [];

/** The messages that the server's shaper is timing, by number. */
const carried = new Map<number, () => void>();
let serial = 0;
const carry: Carry = (to, bytes, onArrival) => {
  carried.set(++serial, onArrival);
  send({ carry: serial, to, bytes });
};

warnOfStrayRejections(log);

// Everything that the node has acknowledged is on disk, so exiting at once loses nothing.
process.on('disconnect', () => process.exit(0));
if (!process.connected) process.exit(0);

process.on('message', (message: ToLocalNode) => {
  if (message === 'ping') return watchdog.answer();
  if (message === 'stop') return void Promise.resolve(running?.stop()).finally(() => process.exit(0));
  if ('arrived' in message) {
    carried.get(message.arrived)!();
    return void carried.delete(message.arrived);
  }
  declared = message.links;
  if (!('node' in message)) return void (sender!.isShaped = message.links.length > 0);
  const { node, broker, links, folder, checkpointsUrl } = message;
  // The addresses of a run's local nodes differ only in the name at their end.
  const siblings = node.local!.address.slice(0, -node.id.length);
  sender = new ShapedSender(
    carry,
    (topic) => topic.split(siblings)[1],
    (receiver = '') => pathsFrom(node.id, declared).get(receiver)?.hops ?? [],
  );
  sender.isShaped = links.length > 0;
  running = startNode(
    { ...node, onFatal },
    {
      broker,
      openBus: sender.around(busOn(broker, log, onFatal)),
      log,
      watchdog,
      checkpoints: openCheckpoints(folder, checkpointsUrl),
    },
  );
});
