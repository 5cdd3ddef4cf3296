import type { Status } from '../../protocol/status.js';
import { mainSourceOf, type Graph } from '../../api/graph.js';
import { quoted } from '../format.js';
import type { RunFlags } from './flags.js';

/** `feed --simulate` suits a topology that reads this filter. */
const SENSORS = 'sensors/#';

/** Commands to paste that give a run some input. */
export function feedHint(
  { inputs, broker, simulated }: Status,
  { dataDir }: RunFlags,
  topology: Graph,
): string[] {
  const [filter] = inputs;
  if (simulated)
    return ['The input is simulated. Its topics start with simulated/, and its data is kept apart.'];
  if (filter === undefined) return [];
  const topic = filter.replace(/[+#]/g, 'demo');
  const freshet = process.env.npm_lifecycle_event === 'start' ? 'npm start --' : 'freshet';
  const flags = [
    ...(filter === SENSORS ? [] : ['--topic', quoted(topic)]),
    ...(dataDir === '.freshet' ? [] : ['--data-dir', quoted(dataDir)]),
  ];
  const heading = `It reads ${inputs.join(', ')}. To feed it, in another terminal:`;
  const feed = (what: string): string => `  ${[freshet, 'feed', what, ...flags].join(' ')}`;
  if (!mainSourceOf(topology)?.source.topics?.includes(SENSORS)) {
    return [heading, feed('FILE'), ...(topology.simulate ? ['Or run it with --simulate.'] : [])];
  }
  const url = new URL(broker.split(',')[0]!);
  const publish = `mosquitto_pub -h ${quoted(url.hostname)} -p ${url.port || 1883} -t ${quoted(topic)} -m '{"temperature":21.5}'`;
  return [heading, feed('--simulate'), ...(url.protocol === 'mqtt:' ? [`  ${publish}`] : [])];
}
