// A run's status as lines that read as well in a log file as on a terminal.
import { printable } from '../../platform/logger.js';
import type { LatencySummary, Status, TaskStatus } from '../../protocol/status.js';
import { aligned, grouped, groupedCount } from '../format.js';

const MAX_ROWS = 40;
const MAX_RESULT_CHARS = 110;
/** Reasons for a drop that are not a loss: the source had the message already, or was told to leave it out. */
const SKIPS = ['redelivered', 'retained', 'excluded'];

function ms(value: number | null): string {
  if (value === null) return '-';
  return value >= 100 ? grouped(value) : value.toFixed(value >= 10 ? 1 : 2);
}

function table(rows: string[][]): string[] {
  const lines = aligned(rows)
    .slice(0, MAX_ROWS)
    .map((line) => `  ${line}`);
  return rows.length > MAX_ROWS ? [...lines, `  and ${rows.length - MAX_ROWS} more`] : lines;
}

function sum(
  { tasks }: Status,
  field: 'received' | 'sent' | 'failed' | 'inputRate' | 'outputRate',
  kind?: TaskStatus['kind'],
): number {
  return tasks.reduce((total, task) => total + (!kind || task.kind === kind ? task[field] : 0), 0);
}

const backlogOf = ({ logs }: Status): number => logs.reduce((all, { backlog }) => all + backlog, 0);

const latencyText = ({ p50, p99, max }: LatencySummary): string =>
  `p50 ${ms(p50)}  p99 ${ms(p99)}  max ${ms(max)} ms`;

export function planLines({ topology, plan, tasks, nodes }: Status): string[] {
  const placeOf = ({ node }: TaskStatus): string =>
    node === null ? '(waiting for a node)' : `${node} (pid ${nodes.find(({ id }) => id === node)?.pid})`;
  return [
    `Plan for ${topology}, by ${plan.algorithm}: predicted latency ${ms(plan.cost)} ms`,
    ...table([
      ['task', 'node', 'implementation'],
      ...tasks.map((task) => [task.id, placeOf(task), task.implementation]),
    ]),
  ];
}

function whyNoResults(status: Status): string {
  const { ready, nodes, logs, inputs, rejected } = status;
  const absent = nodes.filter(({ state }) => state !== 'up').map(({ id }) => id);
  const [received, failed] = [sum(status, 'received', 'source'), sum(status, 'failed')];
  if (!ready && absent.length > 0) return `waiting for ${absent.slice(0, 5).join(', ')}`;
  if (!ready) return logs.some(({ connected }) => !connected) ? 'a source is not connected' : 'recovering';
  if (sum(status, 'inputRate', 'source') === 0 && backlogOf(status) === 0) {
    const where = inputs.length > 0 ? ` on ${printable(inputs.join(', '))}` : '';
    return received === 0 ? `no input yet${where}` : `no input${where} at the moment`;
  }
  if (failed > 0 && failed >= received)
    return `input is being rejected: ${printable(rejected.at(-1)?.reason ?? '')}`;
  if (status.sinks.length === 0) return 'no sink: see `freshet state list`';
  const stalled = status.tasks.find(({ kind, queued }) => kind === 'sink' && queued > 0);
  if (stalled) return `${stalled.id} is waiting to write`;
  const filter = status.tasks.find(({ filtered, received }) => filtered > 0 && filtered === received);
  return filter
    ? `${filter.id} has filtered out all its input`
    : 'input is arriving, and a window is still filling';
}

export function progressLine(status: Status): string {
  const [input, output] = [sum(status, 'inputRate', 'source'), sum(status, 'outputRate', 'sink')];
  const failed = sum(status, 'failed');
  const dropped = status.tasks
    .flatMap(({ drops }) => Object.entries(drops))
    .reduce((total, [reason, tuples]) => total + (SKIPS.includes(reason) ? 0 : tuples), 0);
  const backlog = backlogOf(status);
  const [worst] = status.health.problems;
  const parts = [
    `in ${grouped(input)}/s`,
    `out ${grouped(output)}/s`,
    status.recentLatency.count > 0 ? `latency ${latencyText(status.recentLatency)}` : whyNoResults(status),
    backlog > Math.max(100, input) && `backlog ${grouped(backlog)}`,
    failed > 0 && `rejected ${grouped(failed)}`,
    dropped > 0 && `dropped ${grouped(dropped)}`,
    worst && `${worst.severity.toUpperCase()}: ${printable(worst.message)}`,
  ];
  return parts.filter(Boolean).join('   ');
}

export function resultLines(sinks: Status['sinks']): string[] {
  const shortened = (value: unknown): string => {
    const text = printable(
      JSON.stringify(value, (_, field: unknown) => (typeof field === 'number' ? rounded(field) : field)),
    );
    return text.length > MAX_RESULT_CHARS ? `${text.slice(0, MAX_RESULT_CHARS)}…` : text;
  };
  const rows = sinks
    .filter(({ latest }) => latest.length > 0)
    .map(({ id, latest }) => [id, shortened(latest.at(-1))]);
  return rows.length > 0 ? table(rows) : [];
}

export function summaryLines(status: Status): string[] {
  const row = (name: string, { count: results, p50, p99, max }: LatencySummary, predicted: number | null) => {
    return [name, grouped(results), ...[p50, p99, max, predicted].map(ms)];
  };
  const losses = status.tasks.flatMap(({ id, failed, drops, expired, evicted }) => [
    ...(failed > 0 ? [`  ${id} rejected ${grouped(failed)}`] : []),
    ...(expired > 0 ? [`  ${id} forgot ${groupedCount(expired, 'key')}: unused for longer than ttlMs`] : []),
    ...(evicted > 0 ? [`  ${id} forgot ${groupedCount(evicted, 'key')}: over maxKeys`] : []),
    ...Object.entries(drops).map(
      ([reason, dropped]) =>
        `  ${id} ${SKIPS.includes(reason) ? 'skipped' : 'dropped'} ${grouped(dropped)}: ${printable(reason)}`,
    ),
  ]);
  const filters = status.tasks.flatMap(({ id, filtered, received }) =>
    filtered > 0 ? `  ${id} filtered out ${grouped(filtered)} of ${grouped(received)}` : [],
  );
  const left = backlogOf(status);
  return [
    `${status.topology} took in ${groupedCount(sum(status, 'received', 'source'), 'message')}. End-to-end latency, in ms:`,
    ...table([
      ['sink', 'results', 'p50', 'p99', 'max', 'predicted'],
      ...status.sinks.map(({ id, latency, predicted }) => row(id, latency, predicted)),
      ...(status.sinks.length > 1 ? [row('all', status.latency, null)] : []),
    ]),
    ...[...losses, ...filters].slice(0, MAX_ROWS),
    ...(left > 0
      ? [`${grouped(left)} ${left === 1 ? 'record is' : 'records are'} still in the logs, for the next run.`]
      : []),
  ];
}

/** Drops decimals beyond six significant digits. Whole digits always stay, or a time would be off by hours. */
const rounded = (value: number): number =>
  Math.abs(value) < 1e6 ? +value.toPrecision(6) : Math.round(value);
