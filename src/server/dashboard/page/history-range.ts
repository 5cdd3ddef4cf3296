// The range that the History view shows, and its picker. Both live in the address, as `range` and `until`.
import { hrefTo, param } from './address.js';
import { h, patch } from './dom.js';
import { moment } from './format.js';
import { HistoryFeed, type Range } from './history-feed.js';
import type { Panel } from './panel.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];
const RANGES = new Map<string, Range & { label: string }>([
  ['5m', { label: '5 min', spanMs: 5 * MINUTE }],
  ['15m', { label: '15 min', spanMs: 15 * MINUTE }],
  ['1h', { label: '1 hour', spanMs: HOUR }],
  ['6h', { label: '6 hours', spanMs: 6 * HOUR, stepMs: MINUTE }],
  ['1d', { label: '1 day', spanMs: 24 * HOUR, stepMs: 3 * MINUTE }],
  ['7d', { label: '1 week', spanMs: 7 * 24 * HOUR, stepMs: 20 * MINUTE }],
]);
const USUAL = '15m';

const pickedName = (): string => (RANGES.has(param('range')) ? param('range') : USUAL);

function pickedRange(): Range {
  const until = /^\d{1,15}$/.test(param('until')) ? Number(param('until')) : undefined;
  return { ...RANGES.get(pickedName())!, until };
}

export const recent = new HistoryFeed(() => RANGES.get(USUAL)!);
export const picked = new HistoryFeed(pickedRange);

/** An `until` that has not come yet is left out, so that the range follows the present. */
const untilParam = (time: number, now: number): string =>
  time < now ? String(Math.max(0, Math.round(time))) : '';

/** Opens the minutes around a time. */
export const hrefToMoment = (time: number, now: number): string =>
  hrefTo({ view: 'history', range: '5m', until: untilParam(time + 3 * MINUTE, now) });

const element = h('nav.ranges', { 'aria-label': 'Range of time' });

export const rangePicker: Panel = {
  element,
  show({ time: now }) {
    const { spanMs, until } = pickedRange();
    const to = until ?? now;
    const error = picked.get(now)?.error;
    const link = (label: string, changes: Record<string, string>, isCurrent = false): Element =>
      h('a', { href: hrefTo(changes), 'aria-current': isCurrent && 'true' }, label);
    patch(
      element,
      h(
        'p',
        {},
        [...RANGES].map(([range, { label }]) => link(label, { range }, range === pickedName())),
      ),
      h(
        'p',
        {},
        link('Earlier', { until: untilParam(to - spanMs / 2, now) }),
        link('Later', { until: untilParam(to + spanMs / 2, now) }),
        link('Now', { until: '' }, until === undefined),
      ),
      h('span.faint', {}, `${moment(to - spanMs, now)} to ${until === undefined ? 'now' : moment(to, now)}`),
      error && h('span.alarming', {}, `The history cannot be read: ${error}`),
    );
  },
};
