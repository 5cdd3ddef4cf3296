// Where a tuple's time goes on its way to one sink, as a waterfall.
import type { Status } from '../../../protocol/status.js';
import { picker } from './address.js';
import { h, patch } from './dom.js';
import { flowOf, type Hop, slowestPath, timeOf, timesOf } from './flow.js';
import { duration } from './format.js';
import { legend, type Panel, section } from './panel.js';
import { sum } from './sums.js';

type Part = [kind: 'log' | 'queue' | 'work' | 'link', ms: number];

interface Row {
  label: string;
  parts: Part[];
}

const sinkPicker = picker('sink', 'On the way to sink');
const keys = legend({ log: 'log', queue: 'queue', work: 'work', link: 'link' });
const waterfall = h('div', { id: 'journey' });
const note = h('p.note', { id: 'journey-note' });

export const journey: Panel = {
  element: section('section.card', 'Where the time goes', [sinkPicker.element, keys], waterfall, note),
  show,
};

function show(status: Status): void {
  const { sinks } = status;
  const id = sinkPicker.choose(sinks.map(({ id }) => id));
  const sink = sinks.find((each) => each.id === id);
  const path = slowestPath(flowOf(status), id);
  const total = timeOf(path);
  if (!sink || total === 0) {
    patch(note);
    return patch(waterfall, h('p.empty', {}, 'No tuple has come this way lately.'));
  }

  let start = 0;
  const rows = rowsOf(path).map(({ label, parts }) => {
    const bars = parts.map(([kind, ms]) => {
      const style = `left: ${(100 * start) / total}%; width: ${(100 * ms) / total}%`;
      start += ms;
      return ms > 0 && h('i', { class: kind, style });
    });
    const spoken = parts.map(([kind, ms]) => `${kind} ${duration(ms)}`).join(', ');
    return h(
      'li',
      { class: parts[0]![0] === 'link' && 'faint' },
      h('span.clip', {}, label),
      h('span.track', { role: 'img', 'aria-label': spoken }, bars),
      h('span.number', {}, duration(sum(parts.map(([, ms]) => ms)))),
    );
  });
  patch(waterfall, h('ol.waterfall', {}, rows));
  patch(
    note,
    `${duration(total)} on average until the sink writes. `,
    `Its median latency is ${duration(sink.latency.p50)}`,
    sink.predicted === null ? '.' : `; the plan expects ${duration(sink.predicted)}.`,
    ` The write is then acknowledged after ${duration(path.at(-1)!.box.serviceMs)}.`,
  );
}

function rowsOf(path: Hop[]): Row[] {
  return timesOf(path).flatMap(({ linkMs, waitMs, workMs }, index): Row[] => {
    const { box, via } = path[index]!;
    const waitsIn = box.kind === 'source' || box.kind === 'buffer' ? 'log' : 'queue';
    const own: Row = {
      label: box.step,
      parts: [
        [waitsIn, waitMs],
        ['work', workMs],
      ],
    };
    if (!via || (via.from.place === box.place && linkMs === 0)) return [own];
    return [{ label: `${via.from.place.label} → ${box.place.label}`, parts: [['link', linkMs]] }, own];
  });
}
