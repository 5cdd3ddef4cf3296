// The entry point of a local node's process. Its config holds secrets, so it arrives over IPC and not as
// arguments. The process ends when the IPC channel closes.
import { growHeapOnDemand } from '../../platform/heap.js';
import { type LinkSpec, pathsFrom } from '../../transport/links.js';
import { type Carry, ShapedSender } from '../../transport/shaper.js';
import { collectSoon } from '../../worker/isolation/collector.js';
import { WatchdogClient } from '../../worker/watchdog/client.js';
import { busOn } from '../bus.js';
import { warnOfStrayRejections } from '../stray-rejections.js';
import type { FromLocalNode, LocalNodeConfig, NodeListener, ToLocalNode } from './node-process.js';
import { trackJobs } from './shared-node.js';
import { type RunningNode, startLocalNode } from './start-local-node.js';

const send = (message: FromLocalNode, onSent = (): void => {}): void => void process.send!(message, onSent);
const log: NodeListener['log'] = (level, message, job) => send({ kind: 'log', level, message, job });
const onFatal = (message: string): void => send({ kind: 'fatal', message });
const watchdog = new WatchdogClient((limit) => send({ kind: 'pong', limit }));

let node: RunningNode;
let sender: ShapedSender;
let links: LinkSpec[] = [];

/** The messages that the server's shaper is timing, by number. */
const carried = new Map<number, () => void>();
let serial = 0;
const carry: Carry = (to, bytes, onArrival) => {
  carried.set(++serial, onArrival);
  send({ kind: 'carry', carried: serial, to, bytes });
};

function start(config: LocalNodeConfig): void {
  // The addresses of the nodes in a group differ only in the name at their end.
  const siblings = config.address.slice(0, -config.id.length);
  sender = new ShapedSender(
    carry,
    (topic) => topic.split(siblings)[1],
    (receiver = '') => pathsFrom(config.id, links).get(receiver)?.hops ?? [],
  );
  const openBus = sender.around(busOn(config.broker, log, onFatal));
  const jobTracker = config.isShared ? trackJobs(send) : undefined;
  warnOfStrayRejections((level, message) => log(level, message, jobTracker?.current));
  node = startLocalNode(config, { openBus, watchdog, jobTracker }, { log, onFatal });
  send({ kind: 'started' });
}

function receive(message: ToLocalNode): void {
  switch (message.kind) {
    case 'start':
      return start(message.config);
    case 'host':
      return node.host(message.order);
    case 'release':
      collectSoon();
      return void node
        .release(message.job, message.keepSources)
        .then(() => send({ kind: 'released', call: message.call }));
    case 'links':
      ({ links } = message);
      sender.isShaped = links.length > 0;
      return;
    case 'arrived':
      carried.get(message.carried)!();
      return void carried.delete(message.carried);
    case 'ping':
      return watchdog.answer();
    case 'stop':
      return void node.stop().finally(() => process.exit(0));
  }
}

growHeapOnDemand();
// Everything that the node has acknowledged is on disk, so exiting at once loses nothing.
process.on('disconnect', () => process.exit(0));
if (!process.connected) process.exit(0);
process.on('message', receive);
