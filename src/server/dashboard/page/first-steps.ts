// What to tell someone whose topology runs and has nothing to show yet.
import type { Status, TaskStatus } from '../../../protocol/status.js';
import { byId, type Child, h } from './dom.js';
import { age } from './format.js';

/** The parsers that take any JSON object of readings. */
const READS_JSON = ['senmlParse', 'rowParse'];
const COMMAND = byId<HTMLMetaElement>('command').content;
const SAMPLE = '{"temperature": 21.5}';

export function whyNoResults(status: Status): Child {
  const { tasks } = status;
  if (tasks.every(({ received }) => received === 0))
    return [h('strong', {}, 'No input yet. '), howToBegin(status)];
  if (tasks.some(({ kind, received }) => kind === 'sink' && received > 0)) return undefined;
  const reasons = new Set(
    tasks.flatMap((task) => (task.received > 0 && task.sent === 0 ? whySilent(task) : [])),
  );
  return (
    reasons.size > 0 && [
      h('strong', {}, 'Input arrives, and there is no result yet. '),
      [...reasons].join(' '),
    ]
  );
}

function whySilent({
  operator,
  kind,
  windowMs,
  alerts,
  received,
  failed,
  filtered,
  dropped,
}: TaskStatus): string | [] {
  if (kind !== 'operator') return [];
  if (failed + filtered + dropped >= received)
    return `“${operator}” has filtered out, dropped or rejected all of its input.`;
  if (windowMs) return `“${operator}” gives its first when a window of ${age(windowMs)} ends.`;
  return alerts === undefined
    ? `“${operator}” has given none so far.`
    : `“${operator}” gives one only when it raises an alert.`;
}

function howToBegin({ inputs, broker, simulated, tasks }: Status): Child {
  if (simulated) return 'The simulated sensors are starting.';
  if (inputs.length === 0) return 'Every task is running and waits for its sources.';
  const topic = inputs[0]!.replace(/[+#]/g, 'demo');
  const feed = (file: string): string =>
    `${COMMAND} feed ${file} --broker ${quoted(broker)} --topic ${quoted(topic)}`;
  const takesSample = tasks.some(({ part }) => READS_JSON.includes(part));
  return [
    ['Publish to ', h('code', {}, inputs.join(', ')), ' on ', h('code', {}, broker), '. '],
    `To send ${takesSample ? 'a reading' : "a file's lines"}, run this in the project's folder:`,
    h('pre', {}, takesSample ? `echo ${quoted(SAMPLE)} | ${feed('-')}` : feed('FILE')),
    ['Or start the run again with ', h('code', {}, '--simulate'), '.'],
  ];
}

function quoted(word: string): string {
  return /^[\w/.:,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
